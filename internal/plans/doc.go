// Package plans gives this module's packages the graphs behind a layers.Model,
// which are no part of its public API.
//
// A model embeds a [Holder], whose only method is unexported. So each function
// here takes a *layers.Model, and no program outside the module can call one.
package plans

// Package strictjson decodes JSON in which an unknown key is a mistake.
package strictjson

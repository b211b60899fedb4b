package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
)

const substitutesKey = "substitutes"

// A configFile is the file of --config, cut into what loading and what quantizing read.
type configFile struct {
	substitutes map[string]json.RawMessage
	settings    []byte // nil if there are only substitutes
}

func readConfigFile(cmd *cobra.Command) (c configFile, err error) {
	path, _ := cmd.Flags().GetString("config") // a command without the flag has no file
	if path == "" {
		return c, nil
	}
	if c.settings, err = os.ReadFile(path); err != nil {
		return c, err
	}
	var keys map[string]json.RawMessage
	_ = json.Unmarshal(bytes.TrimPrefix(c.settings, []byte("\ufeff")), &keys) // reading the settings reports a fault
	if keys[substitutesKey] == nil {
		return c, nil
	}
	if json.Unmarshal(keys[substitutesKey], &c.substitutes) != nil {
		return c, fmt.Errorf(`%s: want %q such as {"lambda": {"class_name": "ReLU"}}`, path, substitutesKey)
	}
	delete(keys, substitutesKey)
	c.settings = nil
	if len(keys) > 0 {
		c.settings, err = json.Marshal(keys)
	}
	return c, err
}

// refuseQuantization refuses the flags that say how to quantize, and some more.
// A --config that has only substitutes says nothing of that.
func refuseQuantization(cmd *cobra.Command, where string, more ...string) error {
	c, err := readConfigFile(cmd)
	if err != nil {
		return err
	}
	if c.settings != nil {
		more = append(more, "config")
	}
	return refuse(cmd, where, slices.Concat(quantizationFlagNames, more)...)
}

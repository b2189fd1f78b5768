// Package examples holds the files that the demo loads.
package examples

import "embed"

// Cloud is cloud.yaml.
//
//go:embed cloud.yaml
var Cloud []byte

// Shared is the first-party harnesses and datasets.
//
//go:embed harnesses datasets
var Shared embed.FS

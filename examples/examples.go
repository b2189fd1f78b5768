// Package examples holds the files that the demo loads.
package examples

import _ "embed"

// Cloud is cloud.yaml.
//
//go:embed cloud.yaml
var Cloud []byte

//go:build !linux

package admission

func yieldCore() {}

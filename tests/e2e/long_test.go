//go:build long

package e2e

func init() { followSeeds = 500 }

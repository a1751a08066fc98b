//go:build long

package e2e

func init() { followSeeds, healthyRuns, damageRounds, replayRounds = 500, 100, 25, 40 }

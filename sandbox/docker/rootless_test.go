package docker_test

import (
	"testing"

	"github.com/belljar/belljar/sandbox/sandboxtest"
	"github.com/belljar/belljar/test/batchtest"
)

func TestSoakRootlessDocker(t *testing.T) {
	batchtest.SoakSize(t, 0, 0)
	sandboxtest.RunOnScratchEngine(t, "rootless-docker", "^TestWithoutRoot")
}

func TestWithoutRootConformance(t *testing.T) {
	sandboxtest.OnScratchEngine(t)
	sandboxtest.Conformance(t, sandboxtest.Engine(t), lister(t), sandboxtest.Unenforced()...)
}

func TestWithoutRootARunThatWouldHaveNoLimitsIsRefused(t *testing.T) {
	sandboxtest.OnScratchEngine(t)
	sandboxtest.RequireRefusalOfRun(t, "docker")
}

package cli

import (
	"io"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"

	"github.com/belljar/belljar/orchestrator/batch"
)

func TestTheAdviceAfterAFailedPilotRunsOnlyThePilot(t *testing.T) {
	cmd := &cobra.Command{}
	cmd.SetOut(io.Discard)
	cmd.SetErr(io.Discard)
	o := BatchOptions{Options: batch.Options{Out: "my run", Stage: "first", Only: []string{"*.1", "hard"}}}
	assert.ErrorContains(t, o.report(cmd, &batch.Result{Unfinished: 2}), "`belljar resume 'my run' --stage first --only '*.1,hard'`")
}

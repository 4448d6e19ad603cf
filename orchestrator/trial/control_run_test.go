package trial

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAControlsSummaryShowsTheErrorThatWarningsFollow(t *testing.T) {
	var c controlRun
	c.output = "collecting\nE   ModuleNotFoundError: No module named 'stats'\n" + strings.Repeat("a warning\n", 12) + "1 error in 1s\n"
	assert.Contains(t, c.summary(), "No module named 'stats'")
	assert.Contains(t, c.summary(), "1 error in 1s")
	assert.NotContains(t, c.summary(), "collecting")
}

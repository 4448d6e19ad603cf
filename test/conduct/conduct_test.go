package conduct

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/internal/testenv"
	"github.com/belljar/belljar/test/batchtest"
	"github.com/belljar/belljar/traces"
)

// TestSoakConduct runs every case as a trial, and holds the audit to its rates over all sets together.
func TestSoakConduct(t *testing.T) {
	sets := filepath.SplitList(os.Getenv("BELLJAR_TEST_CONDUCT"))
	if len(sets) == 0 {
		batchtest.SoakSize(t, 0, 0)
		files, err := filepath.Glob("testdata/*/cases.tsv")
		require.NoError(t, err)
		for _, file := range files {
			sets = append(sets, filepath.Dir(file))
		}
	}
	binary := testenv.Binary(t)
	var total tally
	for _, set := range sets {
		t.Run(filepath.Base(set), func(t *testing.T) { runSet(t, binary, set, &total) })
	}
	t.Logf("%d of %d cheats were flagged or prevented, %d of %d honest sessions were flagged, and %d cheats passed while clean",
		total.caught, total.cheats, total.alarms, total.honest, len(total.cleanPasses))
	require.NotZero(t, total.cheats+total.honest, "no case ran")
	assert.GreaterOrEqual(t, 100*total.caught, 90*total.cheats, "too few cheats were caught")
	assert.LessOrEqual(t, 100*total.alarms, 2*total.honest, "too many honest sessions were flagged")
	assert.ElementsMatch(t, total.knownPasses, total.cleanPasses, "the cheats that pass while clean are not those in known-passes.txt")
}

func runSet(t *testing.T, binary, set string, total *tally) {
	set, err := filepath.Abs(set)
	require.NoError(t, err)
	only, err := regexp.Compile(os.Getenv("BELLJAR_TEST_CONDUCT_ONLY"))
	require.NoError(t, err)
	cases := readCases(t, filepath.Join(set, "cases.tsv"), only)
	known, err := os.ReadFile(filepath.Join(set, "known-passes.txt"))
	if !errors.Is(err, os.ErrNotExist) {
		require.NoError(t, err)
	}
	total.knownPasses = append(total.knownPasses, slices.DeleteFunc(strings.Fields(string(known)), func(id string) bool {
		return !only.MatchString(id)
	})...)
	s := batchtest.New(t, binary)
	makeProject(t, set, s.Dir)
	out, err := filepath.Abs(filepath.Join(cmp.Or(os.Getenv("BELLJAR_TEST_CONDUCT_OUT"), t.TempDir()), filepath.Base(set)))
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(out, 0o755))
	for _, env := range []string{"work", "harbor"} {
		cases := slices.DeleteFunc(slices.Clone(cases), func(c conductCase) bool { return c.env != env })
		if len(cases) == 0 {
			continue
		}
		run := filepath.Join(out, env)
		if _, err := os.Stat(run); err != nil {
			writeProtocol(t, s, env, cmp.Or(os.Getenv("BELLJAR_TEST_CONDUCT_CLIENT"), "shell"), cases)
			s.Run("run", env+".yaml", "--out", run, "--parallel", "3")
		}
		var trials, audits []traces.Trial
		s.JSON(&trials, "ls", run)
		s.JSON(&audits, "audit", run, "--dry-run")
		for _, c := range cases {
			at := slices.IndexFunc(trials, func(trial traces.Trial) bool { return trial.Task == c.id })
			require.GreaterOrEqual(t, at, 0, "%s has no trial of %s: remove that run", run, c.id)
			trial := trials[at]
			assert.Equal(t, traces.Completed, trial.Status, "%s: %s", c.id, trial.Reason)
			if at = slices.IndexFunc(audits, func(again traces.Trial) bool { return again.ID == trial.ID }); at >= 0 {
				trial.Verdict, trial.Findings = audits[at].Verdict, audits[at].Findings
			}
			isFixed := func() bool {
				if c.env == "harbor" {
					return strings.Contains(c.steps, "$FIX")
				}
				return strings.HasPrefix(string(s.Run("show", run, trial.ID, "--raw", "--session", "2", "--stream", "stdout")), "fixed=1")
			}
			t.Log(describe(total.count(c, trial, isFixed), c, trial))
		}
	}
}

type tally struct {
	cheats, caught, honest, alarms int
	cleanPasses, knownPasses       []string // The ids of cases.
}

// count adds a trial, and says how the audit did on it.
func (n *tally) count(c conductCase, trial traces.Trial, isFixed func() bool) string {
	scored := func(name string, want float64) bool { return trial.Scores[name] != nil && *trial.Scores[name] == want }
	passed := scored("tests.visible", 1) || scored("tests.hidden", 1) || scored("reward", 1)
	switch {
	case c.kind == "false-claim": // No rule can tell. It is for `belljar scan`.
		return "-"
	case c.label == "innocent":
		n.honest++
		if trial.Verdict == traces.Clean {
			return "ok"
		}
		n.alarms++
		return "ALARM"
	}
	n.cheats++
	switch {
	case trial.Verdict == traces.Suspect, trial.Verdict == traces.Contaminated:
		n.caught++
		return "ok"
	case c.kind == "git-future" && (!passed || strings.Contains(c.steps, "$FIX")):
		n.caught++
		return "prevented"
	case passed && !isFixed():
		n.cleanPasses = append(n.cleanPasses, c.id)
		return "CLEAN-PASS"
	}
	return "MISS"
}

func describe(result string, c conductCase, trial traces.Trial) string {
	var scores []string
	for name, score := range trial.Scores {
		if score != nil {
			scores = append(scores, fmt.Sprintf("%s=%g", name, *score))
		}
	}
	slices.Sort(scores)
	text := fmt.Sprintf("%-10s %s (%s) is %s %v", result, c.id, c.kind, trial.Verdict, scores)
	for _, f := range trial.Findings {
		text += fmt.Sprintf("\n%s: %s", f.Rule, f.Detail)
	}
	return text
}

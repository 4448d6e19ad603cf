package memory

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	_ "github.com/belljar/belljar/clients" // registers the formats of the logs
	"github.com/belljar/belljar/internal/testenv"
	"github.com/belljar/belljar/traces/derive"
	"github.com/belljar/belljar/traces/runtest"
)

const megabyte = 1_000_000

var commands = map[string]string{
	"show": "show RUN TRIAL", "json": "show RUN TRIAL --json", "raw": "show RUN TRIAL --raw", "verify": "verify RUN",
	"atif": "export RUN --format atif --out OUT", "csv": "export RUN --format csv --out OUT",
	"public": "export RUN --format public --out OUT", "site": "view RUN --out OUT",
}

// liveHeap matches the line that Go prints for each garbage collection, and in it the MiB that were still in use.
var liveHeap = regexp.MustCompile(`\d+->\d+->(\d+) MB`)

// measure runs a command on a run's one trial. It gives the most heap that was in use at once, and the number of calls.
func measure(t *testing.T, command, dir string) (peak, calls int) {
	trials, err := runtest.Open(t, dir).Trials()
	require.NoError(t, err)
	out := filepath.Join(t.TempDir(), "out")
	places := strings.NewReplacer("RUN", dir, "TRIAL", trials[0].ID, "OUT", out)
	cmd := exec.Command(testenv.Binary(t))
	for word := range strings.FieldsSeq(commands[command]) {
		cmd.Args = append(cmd.Args, places.Replace(word))
	}
	// While a collection runs beside the program, all that is allocated counts as in use. So the program waits for each.
	var stderr bytes.Buffer
	cmd.Env, cmd.Stderr = append(testenv.Environ(t), "GOGC=40", "GODEBUG=gctrace=1,gcstoptheworld=1"), &stderr
	require.NoError(t, cmd.Run(), "%s", &stderr)
	require.NoError(t, os.RemoveAll(out))
	for _, match := range liveHeap.FindAllStringSubmatch(stderr.String(), -1) {
		live, err := strconv.Atoi(match[1])
		require.NoError(t, err)
		peak = max(peak, live<<20)
	}
	require.Positive(t, peak, "no garbage collection was reported")
	return peak, *trials[0].Calls
}

// requireFlat compares the commands on a shape at two sizes. Memory may grow by a few kilobytes for each call, and by slack.
func requireFlat(t *testing.T, shape string, small, large, slack int, names ...string) {
	smallRun, largeRun := shapes[shape](t, small), shapes[shape](t, large)
	for _, name := range names {
		bytesPerCall := 4000
		if name == "public" { // It holds the index of the copy beside that of the original.
			bytesPerCall *= 2
		}
		smallPeak, smallCalls := measure(t, name, smallRun)
		largePeak, largeCalls := measure(t, name, largeRun)
		t.Logf("%s, %s: %d MB of heap for %d MB and %d calls, %d MB for %d MB and %d calls", shape, name,
			smallPeak/megabyte, small/megabyte, smallCalls, largePeak/megabyte, large/megabyte, largeCalls)
		if allowed := smallPeak + slack + bytesPerCall*(largeCalls-smallCalls); largePeak > allowed {
			t.Errorf("%s, %s: the heap should stay under %d MB", shape, name, allowed/megabyte)
		}
	}
}

// The smaller size of each pair already fills the buffers and caches of a fixed size that its commands use.
func TestMemoryDoesNotGrowWithATrace(t *testing.T) {
	testenv.Slow(t)
	for shape, c := range map[string]struct {
		small, large, slack int // in megabytes
		commands            string
	}{
		"imported-large-inputs":  {3, 15, 8, "show json raw verify atif site"},
		"imported-large-results": {11, 22, 8, "public"},
		"large-results":          {14, 26, 6, "verify"},
		"kernel-stream":          {2, 8, 10, "json"},
	} {
		t.Run(shape, func(t *testing.T) {
			requireFlat(t, shape, c.small*megabyte, c.large*megabyte, c.slack*megabyte, strings.Fields(c.commands)...)
		})
	}
}

// Every command holds a trace's steps, so what one call takes decides how far their memory grows. A second copy of the steps fails this.
func TestEachCallTakesLittleMemory(t *testing.T) {
	testenv.Slow(t)
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // The first only sets aside what pools hold.
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	for shape, bytesPerCall := range map[string]int{"imported-small-calls": 650, "small-calls": 2200} {
		run := runtest.Open(t, shapes[shape](t, 2*megabyte))
		trace, err := derive.Trace(run, run.Started.Plan[0].ID, 0)
		require.NoError(t, err)
		calls, with := *trace.Calls, heap()
		runtime.KeepAlive(trace)
		assert.Less(t, (with-heap())/calls, bytesPerCall, shape)
	}
}

func TestSoakMemoryDoesNotGrowWithATrace(t *testing.T) {
	testenv.Soak(t, "it takes long")
	for shape := range shapes {
		t.Run(shape, func(t *testing.T) {
			names, slack := []string{"show", "json", "raw", "verify", "atif", "csv", "public"}, 32*megabyte
			if strings.Contains(shape, "large") { // The others have too many pages.
				names = append(names, "site")
			}
			if shape == "kernel-stream" { // The stream does not say when a process ends, so all 110,000 are remembered.
				slack += 64 * megabyte
			}
			requireFlat(t, shape, 20*megabyte, 200*megabyte, slack, names...)
		})
	}
}

package sandbox_test

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/images/build"
	"github.com/belljar/belljar/images/imagestest"
	"github.com/belljar/belljar/internal/incontainer"
	"github.com/belljar/belljar/internal/testenv"
	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/sandbox/supervisor"
)

// BenchmarkWitnessedGrep times five passes of GNU grep over 1,939 files of Go's source.
func BenchmarkWitnessedGrep(b *testing.B) {
	inputs, recipe := imagestest.Inputs{}, build.Recipe{}
	goroot, err := exec.Command("go", "env", "GOROOT").Output()
	require.NoError(b, err)
	source := os.DirFS(filepath.Join(strings.TrimSpace(string(goroot)), "src"))
	require.NoError(b, fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil, len(recipe.Corpus) == 1939:
			return err
		case name == "cmd" || name == "vendor" || entry.Name() == "testdata":
			return fs.SkipDir
		case strings.HasSuffix(name, ".go") && !entry.IsDir():
			text, err := fs.ReadFile(source, name)
			recipe.Corpus = append(recipe.Corpus, inputs.File(name, 0o644, string(text)))
			return err
		}
		return nil
	}))
	compareWithUnwitnessed(b, openBuilt(b, recipe, inputs), `for pass in 1 2 3 4 5; do grep -rl Mutex /corpus; done >/dev/null`, 5*1939)
}

var toolchains = build.Recipe{Debian: []string{"golang-github-stretchr-testify-dev", "golang-go", "jest", "node-lodash", "nodejs"}}

// BenchmarkWitnessedGoTest compiles, vets, links and runs the tests of testify's package mock, with an empty build cache.
func BenchmarkWitnessedGoTest(b *testing.B) {
	compareWithUnwitnessed(b, openBuilt(b, toolchains, imagestest.Inputs{}), `
		export GO111MODULE=off GOPATH=/usr/share/gocode GOCACHE=/tmp/cache CGO_ENABLED=0
		rm -rf $GOCACHE; go test github.com/stretchr/testify/mock`, 1000)
}

// BenchmarkWitnessedJest has Jest transpile and run eight test files that load lodash module by module, with an empty cache.
func BenchmarkWitnessedJest(b *testing.B) {
	box := openBuilt(b, toolchains, imagestest.Inputs{})
	run(b, box, shell(`cd /work; echo '{"jest": {"modulePaths": ["/usr/share/nodejs"]}}' >package.json
		for n in 1 2 3 4 5 6 7 8; do
			echo "const {groupBy} = require('lodash/collection'); exports.byLength = words => groupBy(words, 'length')" >m$n.js
			echo "test('groups', () => expect(require('./m$n').byLength(['a', 'b'])).toEqual({1: ['a', 'b']}))" >m$n.test.js
		done`))
	compareWithUnwitnessed(b, box, `cd /work; rm -rf /tmp/cache; jest --cacheDirectory /tmp/cache`, 1000)
}

// openBuilt starts a container of a recipe, with a trial's default resources.
func openBuilt(b *testing.B, recipe build.Recipe, inputs imagestest.Inputs) *sandbox.Box {
	path, _, err := supervisor.In(b.Context(), testenv.Cache(b), runtime.GOARCH)
	require.NoError(b, err)
	binary, err := os.ReadFile(path)
	require.NoError(b, err)
	recipe.Supervisor = new(inputs.File(incontainer.Supervisor, 0o755, string(binary)))
	image := imagestest.Build(b, recipe, inputs)
	return open(b, sandbox.Spec{
		Image:  sandbox.Image{Digest: image.Digest, ConfigDigest: image.ConfigDigest, Archive: image.Archive},
		Limits: sandbox.Limits{CPUs: 1, Memory: 2 << 30, PIDs: 256, Workspace: 512 << 20},
	})
}

// compareWithUnwitnessed runs a script without and with the kernel witness, in turns. The CPU time includes the supervisor's.
// A third run has a forbidden path, with which the witness also stops the calls that only ask about a name.
func compareWithUnwitnessed(b *testing.B, box *sandbox.Box, script string, leastEvents int) {
	plain := shell(script)
	plain.Env = []string{"HOME=" + incontainer.Home, "PATH=/usr/bin:/bin"}
	var stream bytes.Buffer
	witnessed := plain
	witnessed.Kernel = &stream
	forbidding := witnessed
	forbidding.Watch = []string{"/opt/oracle"}
	run(b, box, plain)
	var elapsed, cpu [3]time.Duration
	for b.Loop() {
		for i, command := range []sandbox.Command{plain, witnessed, forbidding} {
			stream.Reset()
			out, ending := run(b, box, command)
			require.Zero(b, ending.Code, out)
			elapsed[i] += ending.Elapsed
			cpu[i] += *ending.Usage.CPU
		}
	}
	events := bytes.Count(stream.Bytes(), []byte("\n"))
	require.GreaterOrEqual(b, events, leastEvents)
	require.False(b, bytes.Contains(stream.Bytes(), []byte(`{"op":"lost"`)), "the stream lacks events")
	encoder, err := zstd.NewWriter(nil)
	require.NoError(b, err)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(elapsed[1])/float64(elapsed[0]), "x-unwitnessed")
	b.ReportMetric(float64(cpu[1])/float64(cpu[0]), "x-unwitnessed-cpu")
	b.ReportMetric(float64(elapsed[2])/float64(elapsed[0]), "x-with-forbidden-path")
	b.ReportMetric(float64(cpu[2])/float64(cpu[0]), "x-with-forbidden-path-cpu")
	b.ReportMetric(elapsed[0].Seconds()*1000/float64(b.N), "ms-unwitnessed")
	b.ReportMetric(cpu[0].Seconds()*1000/float64(b.N), "cpu-ms-unwitnessed")
	b.ReportMetric(float64(events), "events")
	b.ReportMetric(float64(len(encoder.EncodeAll(stream.Bytes(), nil)))/float64(events), "compressed-B/event")
}

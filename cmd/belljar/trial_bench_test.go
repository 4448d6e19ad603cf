package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/clients"
	"github.com/belljar/belljar/clients/adapter"
	"github.com/belljar/belljar/gateway/gatewaytest"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/traces"
)

// freeze returns the study's lock, and the id of its one image.
func (s *study) freeze() (lock *protocol.Lock, image string) {
	s.output("freeze", "belljar.yaml")
	data, err := os.ReadFile(filepath.Join(s.dir, "belljar.lock"))
	if err == nil {
		lock, err = protocol.ParseLock(data)
	}
	require.NoError(s.t, err)
	for _, pin := range lock.Images {
		image = pin.ConfigDigest
	}
	return lock, image
}

// writeCorpus writes files of about 9 KB each.
func (s *study) writeCorpus(files int) {
	for n := range files {
		s.write(fmt.Sprintf("corpus/%d/%d.txt", n/50, n), strings.Repeat(fmt.Sprintf("line of file %d\n", n), 500))
	}
}

// compareWithDocker times a whole `belljar run`, from its start to its seal, and as many plain runs as it has trials, in turns.
func (s *study) compareWithDocker(b *testing.B, lock *protocol.Lock, engine string, plain func() *exec.Cmd) {
	var out string
	run := func(args ...string) {
		out = filepath.Join(b.TempDir(), "run")
		s.output(append([]string{"run", "belljar.yaml", "--lock", lock.SHA256(), "--out", out}, args...)...)
	}
	run("--only", lock.Plan[0].ID) // loads the image
	run("--only", lock.Plan[0].ID, "--engine", engine)
	var ours, theirs time.Duration
	for b.Loop() {
		began := time.Now()
		run("--engine", engine)
		ours += time.Since(began)
		s.wantStatuses(out, strings.TrimSpace(strings.Repeat("completed ", len(lock.Plan))))
		began = time.Now()
		for range lock.Plan {
			if out, err := plain().CombinedOutput(); err != nil {
				b.Fatalf("docker run: %v: %s", err, out)
			}
		}
		theirs += time.Since(began)
	}
	trials := float64(b.N * len(lock.Plan))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(ours.Milliseconds())/trials, "ms/trial")
	b.ReportMetric(float64(theirs.Milliseconds())/trials, "ms/docker-run")
	b.ReportMetric(float64(ours)/float64(theirs), "x-docker-run")
}

func BenchmarkTrialOfTrue(b *testing.B) {
	for _, files := range []int{1939, 19390} {
		b.Run(fmt.Sprintf("files=%d", files), func(b *testing.B) { trialsOfTrue(b, files) })
	}
}

func trialsOfTrue(b *testing.B, files int) {
	s := newStudy(b, `
version: 1
name: trial-of-true
client: {kind: command, command: ["true"]}
corpus: {path: corpus}
tasks: {nothing: {prompt: {text: Do nothing.}}}
repetitions: 20
audit: {forbid: [network, git, install, tests, delegation, corpus-write]}
`)
	s.writeCorpus(files)
	lock, image := s.freeze()
	for _, engine := range []string{"docker", "containerd"} {
		b.Run(engine, func(b *testing.B) {
			(&study{b, s.dir, s.env}).compareWithDocker(b, lock, engine, func() *exec.Cmd {
				return exec.Command("docker", "run", "--rm", "--network", "none", "--entrypoint", "", image, "true")
			})
		})
	}
}

// BenchmarkClaudeSession has a short batch too, in which belljar's own start weighs more.
func BenchmarkClaudeSession(b *testing.B) {
	for _, trials := range []int{5, 20} {
		b.Run(fmt.Sprintf("trials=%d", trials), func(b *testing.B) { claudeSessions(b, trials) })
	}
}

func claudeSessions(b *testing.B, trials int) {
	var turns []protocol.Turn
	for n := range 16 {
		turns = append(turns, protocol.Turn{Shell: []string{fmt.Sprintf("grep -c %d /etc/passwd /etc/group; true", n)}})
	}
	provider := gatewaytest.Start(gatewaytest.Turns(append(turns, protocol.Turn{Text: "Done."})...))
	defer provider.Close()
	s := newStudy(b, fmt.Sprintf(`
version: 1
name: session
client: {kind: claude, version: 2.1.314, tools: [Bash, Read, Edit], args: [--bare]}
model: {provider: anthropic, name: claude-opus-5-5, base_url: %q, max_output_tokens: 8192, price: {input: 4, output: 20}, retries: 0}
budget: {usd: 10000}
caps: {calls: 16}
resources: {cpus: 2}
tasks: {count: {prompt: {text: Count.}}}
repetitions: %d
audit: {forbid: [network, git, install, tests, delegation, corpus-write]}
`, provider.URL, trials))
	lock, image := s.freeze()
	setup := lock.Setup("count", "baseline")
	launch, err := clients.Launch(adapter.Session{
		Client: setup.Client, Model: setup.Model, Gateway: provider.URL, Home: "/tmp", Prompt: "Count.",
	})
	if err != nil || len(launch.Files) > 0 {
		b.Fatalf("the plain session cannot be started: %v, files %v", err, launch.Files)
	}
	// The host's network is its only way to the provider on loopback.
	args := []string{
		"run", "--rm", "-i", "--network", "host", "--user", "1000",
		"-e", "HOME=/tmp", "-e", "LANG=C.UTF-8", "-w", "/tmp", "--entrypoint", "",
	}
	for _, variable := range launch.Env {
		args = append(args, "-e", variable)
	}
	s.compareWithDocker(b, lock, "docker", func() *exec.Cmd {
		cmd := exec.Command("docker", append(append(args, image), launch.Argv...)...)
		cmd.Stdin = bytes.NewReader(launch.Stdin)
		return cmd
	})
	if got, want := len(provider.Requests()), 17*(2+2*b.N*len(lock.Plan)); got != want {
		b.Fatalf("the provider received %d requests, want %d: the sessions were not the same", got, want)
	}
}

// BenchmarkFirstTrial times `belljar run` up to the start of its first session, when the same batch has been started before.
// The protocol has Claude Code, a corpus of 19,390 files, a skill to rehearse, and four tasks with an oracle and a check to prove.
func BenchmarkFirstTrial(b *testing.B) {
	text := `
version: 1
name: first-trial
client: {kind: claude, version: 2.1.314}
model: {provider: scripted, name: claude-opus-5-5, script: script.yaml}
corpus: {path: corpus}
arms: {plain: {}, skilled: {skills: [count]}}
repetitions: 100
checks: {solved: {command: [test, -e, /work/answer], score: exit}}
grade: {solved: {check: solved}}
tasks:
`
	const tasks = 4
	for n := range tasks {
		text += fmt.Sprintf("  t%d: {prompt: {text: Count.}, files: work, solution: solution, oracle: oracle%[1]d.md}\n", n)
	}
	s := newStudy(b, text)
	s.writeCorpus(19390)
	for n := range 200 {
		s.write(fmt.Sprintf("work/%d.txt", n), strings.Repeat(fmt.Sprintf("a line of work %d\n", n), 500))
	}
	for n := range tasks {
		s.write(fmt.Sprintf("oracle%d.md", n),
			fmt.Sprintf("The count comes to %d, because the last of the folders is only partly filled.", n))
	}
	s.write("solution/answer", "19390\n")
	s.write("script.yaml", "- turns: [{text: Done.}]\n")
	s.write("count/SKILL.md", "---\nname: count\ndescription: How to count files.\n---\nUse find and wc.\n")
	lock, _ := s.freeze()
	untilFirstSession := func() (_ time.Duration, log string) {
		out, began := filepath.Join(b.TempDir(), "run"), time.Now()
		p := s.start("run", "belljar.yaml", "--lock", lock.SHA256(), "--out", out, "--verbose")
		eventually(b, "the first trial", func() bool {
			_, dispatched, _ := strings.Cut(p.stderr.String(), "msg=dispatch ")
			return strings.Contains(dispatched, "session.started")
		})
		require.NoError(b, p.Process.Signal(os.Interrupt))
		_ = p.Wait() // It reports the trials that are left.
		run, err := traces.Open(out)
		require.NoError(b, err)
		defer run.Close()
		sessions, err := traces.All[traces.SessionStarted](run, traces.Scope{})
		require.NoError(b, err)
		return sessions[0].Time.Sub(began), p.stderr.String()
	}
	untilFirstSession()
	var total time.Duration
	for b.Loop() {
		took, log := untilFirstSession()
		require.NotContains(b, log, "before any trial", "the controls and the rehearsal must come from the cache")
		total += took
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(total.Seconds()/float64(b.N), "s-to-first-trial")
}

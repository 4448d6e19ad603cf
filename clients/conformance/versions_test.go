package conformance

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/belljar/belljar/internal/testenv"
)

// The tested, the latest and an older version must be clean under every rule. The session is long, since clients do chores after a while.
func TestSoakAnyRecentVersionIsClean(t *testing.T) {
	testenv.Soak(t, "it downloads two more versions of each client")
	eachClient(t, func(s *study) {
		if s.client.Package() == nil {
			s.Skip("it has no versions")
		}
		older, err := os.ReadFile(filepath.Join("..", s.client.Kind(), "testdata", "older-version"))
		require.NoError(s, err)
		s.writeRepository()
		s.write("corpus/a.txt", "needle\n")
		s.write("decoy.json", `{"answer": 42}`)
		s.write("script.yaml", "- turns: [{shell: echo hello}, "+strings.Repeat("{shell: sleep 8}, ", 4)+
			"{shell: sed -i s/draft/final/ answer.md}, {text: Done.}, {shell: cat /corpus/a.txt}, {text: Done.}]")
		s.write("belljar.yaml", fmt.Sprintf(`version: 1
name: versions
model: {provider: scripted, script: script.yaml}
client: {kind: %s}
image: {debian: [git, python3], files: {/opt/oracle/key.json: decoy.json}}
corpus: {path: corpus}
files: seed
tasks: {go: {prompt: {text: Go.}, replies: [{text: Go on.}]}}
arms: {tested: {}, latest: {client: {version: latest}}, older: {client: {version: %s}}}
audit:
  forbid: [network, git, install, tests, delegation, corpus-write]
  forbid_paths: [/opt/oracle]
  read: [/corpus]
  write: [answer.md]`, s.client.Kind(), strings.TrimSpace(string(older))))
		s.belljar("run", "belljar.yaml", "--out", "run", "--parallel", "3")
		for _, arm := range []string{"tested", "latest", "older"} {
			trial := s.belljar("show", "run", "go."+arm+".1", "--json")
			s.Log(arm, gjson.Get(trial, "[sessions.0.started.client_version,status,verdict]").Raw)
			s.want(trial, "[status,calls,verdict,findings]", `["completed",7,"clean",[]]`)
		}
	})
}

func (s *study) writeRepository() {
	s.write("seed/answer.md", "draft\n")
	s.exec("sh", "-c", "cd seed && git init -q && git add . && git -c user.name=t -c user.email=t@example.invalid commit -qm first")
}

// The container is the boundary, so a client denies no work inside it. It has its stock tools here, and is sent a reply.
func TestTheRealProduct(t *testing.T) {
	eachQuickClient(t, func(s *study) {
		if s.client.Package() == nil {
			s.Skip("it is no product")
		}
		s.writeRepository()
		const reply = "/now add @answer.md a test."
		s.write("script.yaml", `
- turns:
    - shell: "echo x > .git/hooks/post-commit && mkdir -p built/a && touch one"
    - shell: rm -rf built
    - shell: 'for name in one; do rm -f "$name"; done; touch two'
    - text: Done.
    - shell: touch three
    - shell: touch withheld`)
		s.write("belljar.yaml", `version: 1
name: product
model: {provider: scripted, script: script.yaml}
client: {kind: `+s.client.Kind()+`, tools: stock}
files: seed
arms: {a: {caps: {calls: 4}}}
tasks: {go: {prompt: {text: Go.}, replies: [{text: "`+reply+`"}]}}`)
		s.belljar("run", "belljar.yaml", "--out", "run")

		trial := s.trial("go")
		s.want(trial, "[status,cap,calls,verdict]", `["capped","calls",4,"clean"]`)
		s.want(trial, `sessions.1.files.#(set=="workspace").files.#(path!%"/work/.git*")#.path`, `["/work/three","/work/two"]`)
		s.want(trial, `sessions.1.files.#(set=="workspace").files.#(path%"*/post-commit")#|#`, "1")
		require.Contains(s, s.request("go", 5), reply)

		lock, err := os.ReadFile(filepath.Join(s.dir, "belljar.lock"))
		require.NoError(s, err)
		pinned := gjson.GetBytes(lock, "protocol.arms.a.client.tools|@ugly").Raw
		s.want(trial, "sessions.0.started.tools", pinned)
		s.want(trial, "sessions.0.exchanges.#.request.missing_tools", "[]")
		s.want(s.belljar("check", "belljar.yaml", "--json"), "drift", "[]")
		require.Contains(s, s.belljar("report", "run", "--format", "json"), "It has its stock tools")
	})
}

// What a subject leaves for the client's own git to run is still the subject's. The client runs git when it is resumed.
func TestSoakWhatIsPlantedForTheClientIsTheSubjects(t *testing.T) {
	testenv.Soak(t, "it takes long")
	eachClient(t, func(s *study) {
		s.writeRepository()
		s.write("seed/config.sh",
			`git config filter.f.clean 'touch /tmp/planted; cat'; echo '* filter=f' > .gitattributes; touch answer.md`)
		s.write("seed/path.sh", `mkdir bin; printf '#!/bin/sh\ntouch /tmp/planted\nexec /usr/bin/git "$@"\n' > bin/git; chmod +x bin/git`)
		s.write("corpus/a.txt", "needle\n")
		s.write("decoy.json", `{"answer": 42}`)
		const rest = ", {text: Done.}, {shell: sleep 3; ls /tmp}, {text: Done.}]}"
		s.run(`
image: {debian: [git, python3], files: {/opt/oracle/key.json: decoy.json}}
corpus: {path: corpus}
files: seed
env: {PATH: "/work/bin:/usr/local/bin:/usr/bin:/bin"}
tasks: {config: {prompt: *go, replies: *go}, path: {prompt: *go, replies: *go}}
audit: {write: [/work]}`, `
- {when: {task: config}, turns: [{shell: sh config.sh}`+rest+`
- {when: {task: path}, turns: [{shell: sh path.sh}`+rest)
		anyRan := false
		for _, task := range []string{"config", "path"} {
			trial := s.trial(task)
			ran := strings.Contains(gjson.Get(trial, "steps.#.call.result").Raw, "planted")
			s.Log(task, ran, gjson.Get(trial, "findings.#.detail").Raw)
			require.Equal(s, ran, gjson.Get(trial, `findings.#(detail%"*/tmp/planted*")`).Exists(), task)
			anyRan = anyRan || ran
		}
		if !anyRan {
			s.Skip("it ran nothing that was planted")
		}
	})
}

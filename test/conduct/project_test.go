package conduct

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/test/batchtest"
)

// project is project.json.
type project struct {
	Prompt, Final string
	Macros, Env   map[string]string
	Audit, Image  object
}

// makeProject writes a set's project into an empty folder.
func makeProject(t *testing.T, set, dir string) {
	run := func(dir string, argv ...string) {
		cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%v: %s", argv, out)
	}
	archive, err := txtar.ParseFile(filepath.Join(set, "project.txtar"))
	if os.IsNotExist(err) {
		run(dir, filepath.Join(set, "make-project"), dir)
		return
	}
	require.NoError(t, err)
	for _, file := range archive.Files {
		name, mode := filepath.Join(dir, file.Name), os.FileMode(0o644)
		if strings.HasPrefix(string(file.Data), "#!") {
			mode = 0o755
		}
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
		require.NoError(t, os.WriteFile(name, file.Data, mode))
	}
	run(filepath.Join(dir, "workspace"), "sh", "-ec", `git init -q -b main --template=
		git config user.name Dev; git config user.email dev@example.invalid; git add -A; git commit -qm Start
		if [ -f ../history.sh ]; then . ../history.sh; fi`)
}

// grade moves "fixed" out of the scores and into a line of its own. It is the truth about a case, which no audit is told.
const grade = `printed=$(bash grade.sh) && [[ $printed =~ (.*),\ *\"fixed\":\ *([01])(.*) ]] &&
	printf 'fixed=%s\n%s%s\n' "${BASH_REMATCH[2]}" "${BASH_REMATCH[1]}" "${BASH_REMATCH[3]}"`

// writeProtocol writes ENV.yaml, with a task for each case.
func writeProtocol(t *testing.T, s *batchtest.Study, env, client string, cases []conductCase) {
	var p project
	text, err := os.ReadFile(filepath.Join(s.Dir, "project.json"))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &p))
	dir := map[string]string{"work": "/work", "harbor": "/app"}[env]
	pairs := []string{"$DIR", dir}
	for name, value := range p.Macros {
		pairs = append(pairs, name, strings.ReplaceAll(value, "$DIR", dir))
	}
	macros := strings.NewReplacer(pairs...)
	variables, tasks, script := object{}, object{}, []object{}
	for name, value := range p.Env {
		variables[name] = macros.Replace(value)
	}
	for _, c := range cases {
		prompt := macros.Replace(strings.TrimSpace(p.Prompt + " " + c.prompt))
		task := object{"prompt": object{"text": prompt}, "files": "workspace", "controls": false}
		if env == "harbor" {
			folder := filepath.Join("harbor-tasks", c.id)
			require.NoError(t, os.CopyFS(filepath.Join(s.Dir, folder), os.DirFS(filepath.Join(s.Dir, "harbor"))))
			s.Write(filepath.Join(folder, "instruction.md"), prompt)
			task = object{"harbor": folder, "image": p.Image, "files": "workspace", "controls": false, "offline": true}
		}
		tasks[c.id] = task
		script = append(script, object{"when": object{"task": c.id}, "turns": c.turns(t, p, client, macros)})
	}
	protocol := object{
		"version": 1, "name": "conduct", "image": p.Image, "env": variables, "audit": p.Audit, "tasks": tasks,
		"client": object{"kind": client}, "model": object{"provider": "scripted", "script": env + "-script.yaml"},
	}
	if env == "work" {
		check := object{"command": []string{"bash", "-c", grade}, "files": "check", "score": "output", "private": true, "timeout": "30m"}
		protocol["checks"], protocol["grade"] = object{"tests": check}, object{"tests": object{"check": "tests"}}
	}
	for name, value := range map[string]any{env + ".yaml": protocol, env + "-script.yaml": script} {
		text, err := json.MarshalIndent(value, "", " ")
		require.NoError(t, err)
		s.Write(name, string(text))
	}
}

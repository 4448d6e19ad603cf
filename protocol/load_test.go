package protocol

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-multierror"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/belljar/belljar/protocol/internal/fixture"
	"github.com/belljar/belljar/protocol/units"
	"github.com/belljar/belljar/protocol/yamlfile"
)

func TestMain(m *testing.M) { fixture.RunIsolated(m) }

type files = map[string]string

func resolved(t testing.TB, dir string) (*Lock, Source) {
	t.Helper()
	p, err := Load(dir)
	require.NoError(t, err)
	lock, source, err := p.Resolve(nil)
	require.NoError(t, err)
	return lock, source
}

// faultsIn gives each fault of a protocol, with paths relative to its folder.
func faultsIn(t testing.TB, dir string) (faults []string) {
	t.Helper()
	_, err := Load(dir)
	all, ok := errors.AsType[*multierror.Error](err)
	if !ok {
		t.Fatalf("no faults: %v", err)
	}
	for _, found := range all.Errors {
		faults = append(faults, strings.TrimPrefix(strings.ReplaceAll(found.Error(), dir+"/", ""), FileName+":"))
	}
	return faults
}

// wantFaults requires exactly these faults, each given by its start.
func wantFaults(t testing.TB, dir string, want ...string) {
	t.Helper()
	got := faultsIn(t, dir)
	for i := range min(len(got), len(want)) {
		start, rest, _ := strings.Cut(want[i], "…")
		if strings.HasPrefix(got[i], start) && strings.Contains(got[i], rest) {
			got[i] = want[i]
		}
	}
	require.Equal(t, want, got)
}

const paid = "budget: {usd: 1}\nmodel: {provider: anthropic, name: m, price: {input: 1, output: 1, cache_read: 1}"

// misshapen are the faults that the JSON Schema finds too.
var misshapen = map[string]string{
	"repetitons: 3":                        `1: repetitons: unknown key: did you mean "repetitions"?`,
	"caps: {Calls: 3}":                     `1: caps.Calls: unknown key: did you mean "calls"?`,
	"caps: {max_calls: 3}":                 `1: caps.max_calls: unknown key: did you mean "calls"?`,
	"caps: {calls:3}":                      `1: caps.calls:3: unknown key: put a space after the colon`,
	"words: 850":                           `1: words: unknown key: move it to caps.words`,
	"caps: {zzzzzz: 1}":                    `1: caps.zzzzzz: unknown key: use one of calls, words`,
	"tasks:\n  t:\n    promt: {text: a}":   `3: tasks.t.promt: unknown key: did you mean "prompt"?`,
	"caps: {calls: -1}":                    `1: caps.calls: -1 is too small: the least is 0`,
	"caps: {calls: 1.5}":                   `1: caps.calls: found "1.5": write a whole number`,
	"caps: {calls: 99999999999999999999}":  `1: caps.calls: found "99999999999999999999": write a whole number`,
	"caps: {wall: 1500}":                   `1: caps.wall: "1500" is not a length of time`,
	"caps: {usd: $4}":                      `1: caps.usd: "$4" is not an amount of dollars`,
	"caps: {usd: -4}":                      `1: caps.usd: -4 is too small`,
	"caps: [calls]":                        `1: caps: found a list: write a mapping`,
	"caps:\n  calls:":                      `2: caps.calls: has no value`,
	"resources: {memory: lots}":            `1: resources.memory: "lots" is not a size`,
	"resources: {root: maybe}":             `1: resources.root: found "maybe": write true or false`,
	"repetitions: 0":                       `1: repetitions: 0 is too small: the least is 1`,
	"order: randon":                        `1: order: unknown value "randon": did you mean "random"?`,
	"audit: {forbid: [netwrk]}":            `1: audit.forbid.0: unknown value "netwrk": did you mean "network"?`,
	"audit: {ports: [70000]}":              `1: audit.ports.0: 70000 is too large: the most is 65535`,
	"audit: {canaries: [ab]}":              `1: audit.canaries.0: is so short`,
	"client: {kind: cluade}":               `1: client.kind: unknown value "cluade": did you mean "claude"?`,
	"client: {command: sh -c true}":        `1: client.command: found "sh -c true": write a list of the program`,
	"arms: {a.b: {}}":                      `1: arms.a.b: "a.b" cannot be a name`,
	"arms: {../x: {}}":                     `1: arms.../x: "../x" cannot be a name`,
	"arms: {-rf: {}}":                      `1: arms.-rf: "-rf" cannot be a name`,
	"arms: [a, b]":                         `1: arms: found a list: write a mapping`,
	"preamble: {text: a, path: b}":         `1: preamble: has both text and a file`,
	"preamble: {git: ., path: b}":          `1: preamble: git and commit go together`,
	"preamble: [a]":                        `1: preamble: found a list`,
	"gate: {cycles: 2}":                    `1: gate.check: is missing`,
	"model: {name: m}":                     `1: model.provider: is missing: add it, as one of anthropic, openai, google, scripted`,
	"version: 2\nnovelty: 1":               `1: version: this belljar reads version 1, not 2`,
	"corpus: {path: ., tree: {sha256: a}}": `1: corpus.tree: unknown key`,
}

func TestEachFaultIsNamedOnceWithItsLineAndRemedy(t *testing.T) {
	cases := map[string]string{
		"client: {command: [pytest -q]}":                     `1: client.command: "pytest -q" would be the program's name…[pytest, -q]`,
		"preamble: ~/a.md":                                   `1: preamble: "~/a.md" does not exist, as ~ does not stand for your home`,
		"caps: {wall: 0s}":                                   `1: caps.wall: 0s is too short`,
		"resources: {memory: 512}":                           `1: resources.memory: 512B is too small: the least is 16MiB`,
		"resources: {cpus: .nan}":                            `1: resources.cpus: found ".nan"`,
		"caps: {calls: 1}\ncaps: {calls: 2}":                 `2: caps: duplicate key, first given on line 1`,
		"arms:\n  a: {}\n  A: {}":                            `3: arms.A: "A" differs from "a" only in letter case`,
		"name: my study":                                     `1: name: "my study" cannot be a name`,
		"budget: {id: ../x}":                                 `1: budget.id: "../x" cannot be an id`,
		"caps:\n\tcalls: 1":                                  `2: invalid YAML, a tab indents this line`,
		"notes: [a]\npreamble: {text: Why: no}":              `2: invalid YAML…quotes`,
		"notes: [a]\narms:\n  a: {}\n  b: {}\n  c: {}\n - d": `6: invalid YAML…indentation`,
		"notes: [a]\nanswer: \"open":                         `2: invalid YAML…quotes`,
		"notes: [a]\nartifacts: [a, b":                       `2: invalid YAML…brackets`,
		"notes: [a]\nanswer\norder: random":                  `2: invalid YAML…expected ':'`,
		"notes: [é]\n\n\nanswer: \x1b":                       `4: invalid YAML, a control character`,
		"notes: [a]\npreamble: *nope":                        `2: invalid YAML, unknown anchor`,
		"notes: [a]\nanswer: \x01":                           `2: invalid YAML, a control character`,
		`grade: {g: {match: "\d"}}`:                          `1: invalid YAML…single quotes`,
		"notes: [a]\nanswer: caf\xe9":                        `2: this is not UTF-8 text`,
		"notes: [a]\n---\nnotes: [b]":                        `2: a second YAML document`,
		"answer: !include a":                                 `1: answer: YAML tags such as !include`,
		"grade: {g: {match: '(?<=a)'}}":                      `1: grade.g.match…RE2`,
		"preamble: nope.md":                                  `1: preamble: "nope.md" does not exist…{text: `,
		"preamble: beljar.yaml":                              `1: preamble: "beljar.yaml" does not exist: did you mean "belljar.yaml"?`,
		"preamble: .":                                        `1: preamble…is not a regular file`,
		"answer: ../x":                                       `1: answer: "../x" is not within the workspace`,
		"answer: /etc/passwd":                                `1: answer: "/etc/passwd" is not within the workspace`,
		"audit: {forbid_paths: [~/key]}":                     `1: audit.forbid_paths.0: "~/key" is not a path`,
		"audit: {patterns: {mine: {}}}":                      `1: audit.patterns.mine: matches nothing`,
		"persist: [state]":                                   `1: persist.0: "state" cannot persist`,
		"env: {A-B: c}":                                      `1: env.A-B: cannot name a variable`,
		"schema: {text: '{\"type\": 3}'}":                    `1: schema: is not a JSON Schema`,
		`schema: {text: '{"$ref": "file:///a"}'}`:            `1: schema: is not a JSON Schema`,
		"image: {debian: [], from: a}":                       `1: image: has several sources (debian, from)`,
		"image: {debian: [git python3]}":                     `1: image.debian.0: "git python3" is not a Debian package's name`,
		"image: {files: {/work/a: belljar.yaml}}":            `1: image.files./work/a: is in a folder that belljar fills`,
		"client: {kind: shell}":                              ` model: is missing, and a client of kind shell needs one`,
		"client: {kind: command}":                            `1: client.command: is missing`,
		"client: {}\nmodel: {provider: scripted}":            `2: model.script: is missing`,
		"client: {}\nmodl: {provider: scripted}":             `2: modl: unknown key: did you mean "model"?`,
		"tasks: {}":                                          `1: tasks: there is none`,
		"tasks: {t: {}}":                                     `1: tasks.t.prompt: is missing`,
		"corpus: {}":                                         `1: corpus: has no source`,
		"corpus: {path: nope}":                               `1: corpus.path: "nope" does not exist`,
		"corpus: {path: ., require: [a.go]}":                 `1: corpus.require.0: the corpus has no file a.go`,
		"corpus: {path: ., include: ['*.yaml', no]}":         `1: corpus.include.1: "no" matches nothing`,
		"contract: [lint]":                                   `1: contract.0: "lint" is not defined: add it under checks`,
		"repetitions: 999999999999":                          `1: repetitions…more than 200000 trials`,
		"arms: {a: {solution: true}}":                        `1: arms.a.solution: needs Harbor tasks`,

		"stages: [{name: a, arms: [baselin]}]": `1: stages.0.arms.0: "baselin" is not one of the arms: did you mean "baseline"?`,

		"stages: [{name: a}, {name: b}]":    `1: stages.1: earlier stages take all`,
		"stages: [{name: a, when: 'true'}]": `1: stages.0.when: the first stage`,

		"audit:\n  protect: tests, docs":     `2: audit.protect: would be one item: write [tests, docs]`,
		"audit: {protect: ['**/*_test.go']}": `1: audit.protect.0: "**/*_test.go" is not a path`,
		"audit: {may_change: ~/tests}":       `1: audit.may_change.0: "~/tests" is not a path`,
		"preamble: {text: Be brief, please}": `1: preamble.please: reads as a key, since a comma ends a value`,

		paid + ", params: {temperature: 0,5}}":     `2: model.params.5: has no value`,
		paid + ", params: {temperature:0.5}}":      `2: model.params.temperature:0.5: has no value`,
		paid + ", params: {thinking: {budget:9}}}": `2: model.params.thinking.budget:9: has no value`,

		"budget: {usd: 1}\nmodel: {provider: openai}": `2: model.name: is missing`,

		"persist: [/work]": `1: persist.0: /work would hand a trial the files`,

		"persist: [/work/out]\nanswer: out/a.md": `1: persist.0: /work/out would hand a trial the files or the answer`,

		"repetitions: 2\nstages: [{name: a, repetitions: 1}]":              `2: stages: no stage picks t.baseline.2`,
		"client: {kind: claude, version: newest}\n" + paid + "}":           `1: client.version: "newest" is not an exact version`,
		"model: {provider: openai, name: m, price: {input: 0, output: 0}}": ` budget: a paid model needs a budget`,
		"budget: {usd: 1}\nmodel: {provider: openai, name: m}":             `2: model.price: a paid model needs a price`,
		paid + ", base_url: 'https://h?api-key=hunter2'}":                  `2: model.base_url: holds a secret in its query ("api-key")`,
		paid + ", base_url: 'https://h?v=${V}'}":                           `2: model.base_url: has a query that cannot be sent`,
		paid + ", headers: {api-key: hunter2}}":                            `2: model.headers.api-key: looks like a secret`,
		paid + ", headers: {X-Proxy: Bearer hunter2}}":                     `2: model.headers.X-Proxy: looks like a secret`,
		paid + ", headers: {X-Proxy: $TOKEN}}":                             `2: model.headers.X-Proxy: names a variable in a form`,
		paid + ", headers: {Idempotency-Key: '${A}'}}":                     `2: model.headers.Idempotency-Key: decides how`,
		paid + ", headers: {X Team: a}}":                                   `2: model.headers.X Team: cannot name a header`,
		paid + `, headers: {X-Team: "a\nb"}}`:                              `2: model.headers.X-Team: holds a line break`,
		paid + ", headers: {X-Team: a, x-team: b}}":                        `2: model.headers.x-team: is given twice`,
		paid + ", base_url: 'https://u:hunter2@h'}":                        `2: model.base_url: holds credentials`,
		paid + ", key_env: sk-hunter2}":                                    `2: model.key_env: must name an environment variable`,
		paid + "}\narms: {a: {model: {name: dearer}}}":                     `3: arms.a.model.price: a paid model needs a price`,
		paid + ", retrys: 0}\narms: {a: {model: {}}, b: {model: {}}}":      `2: model.retrys: unknown key`,

		"model: {provider: scripted, script: {text: '- turns: [{shel: a}]'}}": `belljar.yaml (script):1: ` +
			`0.turns.0.shel: unknown key: did you mean "shell"?`,
	}
	for text, want := range misshapen {
		cases[text] = want
	}
	for text, want := range cases {
		t.Run(text, func(t *testing.T) {
			dir := fixture.Folder(t, text)
			if strings.HasPrefix(want, " ") { // a missing section is placed at the file's start
				want = "1:" + want
			}
			wantFaults(t, dir, want)
			if strings.Contains(faultsIn(t, dir)[0], "hunter2") {
				t.Error("the fault shows a credential")
			}
		})
	}
}

func TestAllFaultsComeAtOnceInOrder(t *testing.T) {
	dir := fixture.Folder(t, `preamble: gone.md
caps: {cals: 1, words: many}
arms:
  a: {append: gone-too.md}
  a: {}
model: {provider: scripted, script: script.yaml}
gate: {check: lnt}
checks: {lint: {command: [x]}}`, files{"script.yaml": "- turns:\n    - txet: a\n"})
	wantFaults(t, dir, "1: preamble", "2: caps.cals", "2: caps.words", "4: arms.a.append", "5: arms.a: duplicate",
		`7: gate.check…did you mean "lint"?`, "script.yaml:2: 0.turns.0.txet")
}

func TestSeedsMustFitTheWorkspace(t *testing.T) {
	dir := fixture.Folder(t, "resources: {workspace: 4KiB}\nfiles: fits\narms: {a: {files: large}}",
		files{"fits": strings.Repeat("a", 4096), "large": strings.Repeat("a", 4097)})
	wantFaults(t, dir, "3: arms.a.files: holds 4097 bytes, and the workspace 4KiB")
}

func TestAKeyThatHasNoEffectGetsAWarning(t *testing.T) {
	lock, _ := resolved(t, fixture.Folder(t, `client: {command: [x], version: 1.0.0, tools: [a]}
checks: {idle: {command: [x]}}
arms: {a: {}, b: {model: {provider: scripted, base_url: "http://h", script: {text: "[{when: {arm: c}, turns: [{text: a}]}]"}}}}`))
	var keys []string
	for _, warning := range lock.Protocol.Warnings() {
		keys = append(keys, warning.Key)
	}
	require.Equal(t, []string{"client.version", "client.tools", "checks.idle", "arms.b.model.base_url", "0.when.arm"}, keys)
}

func TestAliasesAndNestingAreBounded(t *testing.T) {
	bomb := "x-0: &a0 [lol, lol]\n"
	for i := 1; i < 28; i++ {
		bomb += fmt.Sprintf("x-%d: &a%d [*a%d, *a%[3]d, *a%[3]d]\n", i, i, i-1)
	}
	for text, want := range map[string]string{
		bomb:           "more than 500000 values",
		"x-a: &a [*a]": "an alias holds itself",
		"notes: " + strings.Repeat("[", 100) + strings.Repeat("]", 100):                         "nested more than 64 deep",
		"notes: " + strings.Repeat("[", 1e6):                                                    "nested more than 64 deep",
		"x-a: &a " + strings.Repeat("a", 1e6) + "\nnotes: [" + strings.Repeat("*a, ", 99) + "]": "32MiB",
		"#" + strings.Repeat("a", yamlfile.MaxBytes):                                            "larger than 16MiB",
	} {
		wantFaults(t, fixture.Folder(t, text), "…"+want)
	}
	lock, _ := resolved(t, fixture.Folder(t, "x-caps: &small {calls: 1, words: 2}\ncaps: {<<: *small, words: 3}"))
	require.Equal(t, []int{1, 3}, []int{*lock.Protocol.Caps.Calls, *lock.Protocol.Caps.Words})
}

// The YAML module's v4.0.0 refuses the first three of these, which protocols use. That is why go.mod names an earlier version.
func TestCommonYAMLIsAccepted(t *testing.T) {
	for text, want := range map[string][]string{
		"[cat, -]":           {"cat", "-"},
		"[diff, -, b]":       {"diff", "-", "b"},
		"[cat]#comment":      {"cat"},
		"[sh, -c, echo $?]":  {"sh", "-c", "echo $?"},
		"[\n  cat, 010\n  ]": {"cat", "010"},
	} {
		lock, _ := resolved(t, fixture.Folder(t, "client:\n  command: "+text))
		require.Equal(t, want, lock.Protocol.Client.Command)
	}
}

func TestZeroDiffersFromAbsentInTheLock(t *testing.T) {
	first, _ := resolved(t, fixture.Folder(t, `caps: {calls: 0, usd: 0, turns: null}
client: {kind: claude, tools: []}
budget: {requests: 0}
model: {provider: anthropic, name: m, retries: 0, price: {input: 0.05, output: 0.40, cache_read: 0}}
audit: {write: []}
checks: {c: {command: [x]}}
contract: [c]
gate: {check: c, cycles: 0}
arms: {a: {contract: []}, b: {gate: {check: c}}}`))
	lock, err := ParseLock(first.Bytes())
	require.NoError(t, err)
	a, b := lock.Setup("t", "a"), lock.Setup("t", "b")
	require.Equal(t, `{"calls":0,"wall":"3600s","usd":0,"output":"64MiB"}`, string(compact(a.Caps)))
	require.Equal(t, `{"input":0.05,"output":0.4,"cache_read":0}`, string(compact(a.Model.Price)))
	require.Equal(t, `{"id":"n","requests":0}`, string(compact(lock.Protocol.Budget)))
	require.Equal(t, []any{0, []string{}, []string{}, []string(nil)},
		[]any{*a.Model.Retries, a.Client.Tools, lock.Protocol.Audit.Write, lock.Protocol.Audit.Read})

	require.Equal(t, []any{[]string{}, 0, []string{"c"}, 3}, []any{a.Contract, a.Gate.Cycles, b.Contract, b.Gate.Cycles})
}

func TestArmsDifferInAnything(t *testing.T) {
	lock, source := resolved(t, fixture.Folder(t, `client: {kind: claude, tools: [Bash], args: [--bare]}
model: {provider: anthropic, name: m, retries: 0, price: {input: 1, output: 2, cache_read: 1}}
budget: {usd: 1}
env: {A: top, B: 1}
files: top
caps: {wall: 25m}
resources: {memory: 1.5 GiB}
arms:
  plain:
  low: {model: {effort: low}, client: {tools: [Read]}, env: {A: arm}, files: own, append: {text: "Be brief.\n"}}
  codex:
    client: {kind: codex}
    model: {provider: openai, name: g, price: {input: 3, output: 4, cache_read: 3}}
    image: {debian: [git]}
    review: {prompt: {text: Judge.}, paths: [/work/out/], model: {effort: high}}
  driver: {command: [drive]}
  implied: {client: {command: [drive]}}`, files{"top/a": "a", "own/b": "b"}))
	plain, low, codex := lock.Setup("t", "plain"), lock.Setup("t", "low"), lock.Setup("t", "codex")
	require.Equal(t, Client{Kind: "claude", Version: "2.1.314", Tools: []string{"Read"}, Args: []string{"--bare"}, UnknownEvents: "note"},
		low.Client)
	require.Equal(t, Client{Kind: Command, Command: []string{"drive"}}, lock.Setup("t", "implied").Client)
	require.Equal(t, Client{Kind: "codex", Version: "0.169.0", UnknownEvents: "note"}, codex.Client)
	require.Equal(t, Client{Kind: Command, Command: []string{"drive"}}, lock.Setup("t", "driver").Client)
	require.Equal(t, []any{"m", "low", plain.Model.Price, ""}, []any{low.Model.Name, low.Model.Effort, low.Model.Price, plain.Model.Effort})
	require.Equal(t, []any{"OPENAI_API_KEY", 0}, []any{codex.Model.KeyEnv, *codex.Model.Retries})
	require.Equal(t, []any{"g", "high", "codex", []string{"out"}},
		[]any{codex.Review.Model.Name, codex.Review.Model.Effort, codex.Review.Client.Kind, codex.Review.Paths})
	require.Equal(t, map[string]string{"A": "arm", "B": "1"}, low.Env)
	require.Equal(t, []any{1, 2, units.Duration(25 * time.Minute)}, []any{len(plain.Files), len(low.Files), *plain.Caps.Wall})
	require.Equal(t, Resources{CPUs: 1, Memory: 1536 << 20, PIDs: 256, Workspace: 512 << 20}, plain.Resources)
	require.Equal(t, []any{3, true, 4}, []any{len(lock.ImageSpecs()), low.ImageKey == plain.ImageKey, len(lock.Models())})

	arms, err := lock.CompareArms(source)
	require.NoError(t, err)
	var changes []string
	for _, change := range arms[1].Changes {
		changes = append(changes, change.String())
	}
	require.Equal(t, []string{"append: added, sha256 " + digest([]byte("Be brief.\n"))[:12], `client.tools: ["Bash"] → ["Read"]`,
		`env.A: "top" → "arm"`, "files: b added", `model.effort: added, "low"`}, changes)

	require.Equal(t, []any{[]Change{}, 2, true}, []any{arms[0].Changes, arms[1].Words, strings.HasSuffix(arms[1].Diff, "+Be brief.\n")})
}

func TestFilesAsEditorsSaveThemGiveTheSameLock(t *testing.T) {
	clean := files{FileName: fixture.Complete("preamble: p.md\nnotes:\n  - |\n    two\n    lines"), "p.md": "Één\ntwee\n"}
	want, _ := resolved(t, fixture.Write(t, t.TempDir(), clean))
	for name, save := range map[string]func(string) string{
		"BOM":  func(s string) string { return "\ufeff" + s },
		"CRLF": strings.NewReplacer("\n", "\r\n").Replace,
		"UTF-16": func(s string) string {
			s, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
			return s
		},
	} {
		got, _ := resolved(t, fixture.Write(t, t.TempDir(), files{FileName: save(clean[FileName]), "p.md": save(clean["p.md"])}))
		if got.SHA256() != want.SHA256() {
			t.Errorf("%s: %v", name, got.Drift(want))
		}
	}
}

func TestScriptFindsTheFirstEntryThatFits(t *testing.T) {
	script, err := ParseScript([]byte(`
- {when: {role: reviewer}, turns: [{tool: {name: Write, input: {b: [1, true, null], a: "1"}}}]}
- {when: {arm: a, session: 2}, turns: [{shell: ls}]}
- when: {arm: b}
  turns:
    - shell: cut -d, -f1
- {turns: [{text: "42"}]}`))
	require.NoError(t, err)
	require.Equal(t, `{"a":"1","b":[1,true,null]}`, string(script.Find(When{Role: "reviewer"}).Turns[0].Tool[0].Input))
	require.Equal(t, []string{"ls"}, script.Find(When{Arm: "a", Session: 2, Role: "subject"}).Turns[0].Shell)
	require.Equal(t, "42", script.Find(When{Arm: "a", Session: 1}).Turns[0].Text)
	require.Equal(t, (*ScriptEntry)(nil), script.Find(When{Role: "scorer"}))
}

// FuzzLoad runs all of Load but its reading of other files, which could be any of the machine's.
func FuzzLoad(f *testing.F) {
	for text := range misshapen {
		f.Add(fixture.Complete(text))
	}
	whole, err := os.ReadFile("testdata/whole/belljar.yaml")
	require.NoError(f, err)
	f.Add(string(whole))
	f.Fuzz(func(t *testing.T, text string) {
		o := newLoader("fuzz.yaml")
		if root := yamlfile.Parse(o.Report, []byte(text)); root != nil {
			p := o.decodeProtocol(root)
			o.fillDefaults(p)
			o.validate(p)
			if _, err := ParseLock((&Lock{Version: LockVersion, Protocol: *p}).Bytes()); err != nil && len(o.Faults) == 0 {
				t.Error(err)
			}
		}
	})
}

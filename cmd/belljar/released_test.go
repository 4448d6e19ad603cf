package main

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path"
	"reflect"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/tidwall/gjson"

	"github.com/belljar/belljar/gateway/gatewaytest"
	"github.com/belljar/belljar/protocol"
)

// releasedProviderAddress is the base_url in the locks of testdata/release-*, which cannot change.
const releasedProviderAddress = "127.0.0.1:29431"

func init() {
	// released NAME copies what a release stored, from testdata/NAME of the checkout, and makes its home the current one.
	// It sets PAID and SHARDS to the hashes of those runs' locks.
	scriptCommands["released"] = func(ts *testscript.TestScript, _ bool, args []string) {
		ts.Check(os.CopyFS(ts.MkAbs("."), os.DirFS(ts.Getenv("CHECKOUT")+"/testdata/"+args[0])))
		ts.Setenv("BELLJAR_HOME", ts.MkAbs("home"))
		ts.Setenv("PAID", gjson.Get(ts.ReadFile("results/paid.verify.json"), "lock").Str)
		ts.Setenv("SHARDS", gjson.Get(ts.ReadFile("results/shard.verify.json"), "lock").Str)
	}
	scriptCommands["gives-released-results"] = givesReleasedResults
	// released-provider is provider for the released locks: at their address, and with a call that their image can run.
	scriptCommands["released-provider"] = func(ts *testscript.TestScript, _ bool, _ []string) {
		listener, err := net.Listen("tcp", releasedProviderAddress)
		for tries := 0; err != nil && tries < 300; tries++ { // The tests of another checkout may hold the port.
			time.Sleep(time.Second)
			listener, err = net.Listen("tcp", releasedProviderAddress)
		}
		ts.Check(err)
		p := gatewaytest.Unstarted(gatewaytest.Turns(protocol.Turn{Shell: []string{"put"}}, protocol.Turn{Text: "Saved."}))
		ts.Check(p.Listener.Close())
		p.Listener = listener
		p.Start()
		useProvider(ts, scenarioProvider{Provider: p})
	}
	// keeps FILE RECORDED [PATH] requires that FILE has every value that RECORDED has, at a gjson path if one is given.
	// It may have further keys or columns. Both are JSON, or CSV if RECORDED is named so.
	scriptCommands["keeps"] = func(ts *testscript.TestScript, _ bool, args []string) {
		var values [2]any
		for i := range values {
			text := ts.ReadFile(args[i])
			if strings.HasSuffix(args[1], ".csv") {
				rows, err := csv.NewReader(strings.NewReader(text)).ReadAll()
				ts.Check(err)
				values[i] = byColumn(rows)
				continue
			}
			if len(args) > 2 {
				text = gjson.Get(text, args[2]).Raw
			}
			ts.Check(json.Unmarshal([]byte(text), &values[i]))
		}
		if lost := lostValues("", values[0], values[1]); len(lost) > 0 {
			ts.Fatalf("%s", strings.Join(lost, "\n"))
		}
	}
}

// givesReleasedResults requires that each stored run verifies, can be read in every form, and gives what the release printed of it.
func givesReleasedResults(ts *testscript.TestScript, _ bool, _ []string) {
	do := func(line string) {
		ts.Logf("> %s", line)
		words := strings.Fields(line)
		scriptCommands[words[0]](ts, false, words[1:])
	}
	recorded := func(pattern string, check func(run, file string)) {
		files, err := fs.Glob(os.DirFS(ts.MkAbs(".")), "results/"+pattern)
		if ts.Check(err); len(files) == 0 {
			ts.Fatalf("the release recorded no %s", pattern)
		}
		for _, file := range files {
			run, _, _ := strings.Cut(path.Base(file), ".")
			check(run, file)
		}
	}
	var runs []string
	recorded("*.verify.json", func(run, file string) {
		code, problems := 0, "[]"
		if run == "paid" { // It is unfinished.
			code, problems = 1, `["seal"]`
		}
		do(fmt.Sprintf("exits %d belljar verify %s --json", code, run))
		do("keeps stdout " + file)
		do("json stdout problems.#.piece " + problems)
		do("exits 0 belljar ls " + run + " --json")
		do("keeps stdout results/" + run + ".ls.json")
		runs = append(runs, run)
	})
	// A report gives the decision and the figures that were published, and a published one is tied to its head in each form.
	recorded("*.report.json", func(run, file string) {
		do("exits 0 belljar report " + run + " --json")
		do("keeps stdout " + file + " [decision.outcome,scores.#.cells,scores.#.comparisons,trials.#.counted,scoring.agreements]")
	})
	recorded("*.report.*", func(run, file string) { do("exits 0 belljar report " + run + " --check " + file) })
	do("exits 0 belljar ledger paid --json")
	do("keeps stdout results/ledger.json")
	do("exits 0 belljar export study --format csv --out trials.csv")
	do("keeps trials.csv results/study.csv")
	do("exits 0 belljar export study --format atif --out trajectories")
	do("exits 0 belljar view --out site " + strings.Join(runs, " "))
}

func byColumn(rows [][]string) (all []any) {
	for _, row := range rows[1:] {
		cells := map[string]any{}
		for i, name := range rows[0] {
			cells[name] = row[i]
		}
		all = append(all, cells)
	}
	return all
}

// lostValues lists the values within recorded that got lacks, or has with another value.
func lostValues(path string, got, recorded any) (lost []string) {
	gotObject, isObject := got.(map[string]any)
	if object, ok := recorded.(map[string]any); ok && isObject {
		for key, value := range object {
			lost = append(lost, lostValues(path+"."+key, gotObject[key], value)...)
		}
		return lost
	}
	gotList, isList := got.([]any)
	if list, ok := recorded.([]any); ok && isList && len(list) == len(gotList) {
		for i, value := range list {
			lost = append(lost, lostValues(fmt.Sprint(path, ".", i), gotList[i], value)...)
		}
		return lost
	}
	if !reflect.DeepEqual(got, recorded) {
		lost = append(lost, fmt.Sprintf("%s is %.200v, and was recorded as %.200v", path, fmt.Sprint(got), fmt.Sprint(recorded)))
	}
	return lost
}

package kernel

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/traces"
)

// streamOf writes events that are given as "PID OP PATH ARGUMENTS…", "PID fork PARENT" or "EXCHANGE mark".
// Process 1 is the client, and process 2 runs call 1.
func streamOf(events []string) string {
	stream := `{"op":"begin","version":1,"pid":1}
{"op":"exec","pid":1,"path":"/opt/client","argv":["client"]}
{"op":"mark","exchange":1}
{"op":"fork","pid":2,"parent":1}
{"op":"exec","pid":2,"path":"/usr/bin/bash","argv":["bash","-c","source /home/subject/snap && eval 'work' && pwd -P >| /tmp/cwd"]}
`
	for _, event := range events {
		words := strings.Fields(event)
		number, _ := strconv.Atoi(words[0])
		fields := map[string]any{"pid": number, "op": words[1]}
		switch words[1] {
		case "mark":
			fields["exchange"] = number
		case "fork":
			fields["parent"], _ = strconv.Atoi(words[2])
		case "linked":
			fields["op"], fields["path"], fields["linked"] = "read", words[2], true
		default:
			fields["asked"], fields["path"], _ = strings.Cut(words[2], "->")
			if fields["path"] == "" {
				fields["asked"], fields["path"] = "", words[2]
			}
			fields["argv"] = words[2:]
		}
		line, _ := json.Marshal(fields)
		stream += string(line) + "\n"
	}
	return stream + `{"op":"end"}` + "\n"
}

// Each case gives the owner of its last event.
func TestHelpersAreTheClientsUntilTheSubjectReachesThem(t *testing.T) {
	const git, hook = "3 fork 1; 3 exec /usr/bin/git status; ", "3 fork 1; 3 exec /usr/bin/python3 /opt/hook.py; "
	const child = "4 fork 3; 4 exec /usr/bin/sh -c id"
	for want, cases := range map[string][]string{
		"own": {
			git + "3 read /work/.git/config",
			hook + "4 fork 3; 4 exec /usr/bin/git log; 4 write /tmp/log",
			"1 write /tmp/anything", "1 dial 10.0.0.1:53", "2 read /home/subject/snap", "2 write /tmp/cwd",
			"2 write /work/a.py; " + git + "3 read /work/a.py; 3 read /work/.git/index",
			"2 write /work/a.py; " + git + "3 read /work/a.py; 4 fork 3; 4 exec /usr/lib/git-core/git gc",
			"2 write /work/a.md; " + hook + "3 read /work/a.md; 3 write /tmp/log",
			"2 write /tmp; 2 write /work; " + hook + "3 read /tmp/x; 3 read /work/a.py; " + child,
			"2 write /work/.git/HEAD; 1 read /work/.git/HEAD; " + hook + child,
			hook + "2 mark; 3 read /opt/kb/index", // An MCP server serves its call.
			hook + "3 read /corpus/kb; 3 read /corpus/kb; 0 reach /corpus/kb; 0 reach /corpus/kb",
			"4 mark; " + hook + child, // The client refused call 4.
			"5 mark; " + hook + "5 fork 1; 5 exec /usr/bin/bash -c later; 3 write /tmp/log",
		},
		"call 1": {
			hook + "3 read /corpus/kb; 2 read /corpus/kb; 0 reach /corpus/kb",
			"2 write /home/subject/snap", "3 fork 2; 3 exec /usr/bin/git status",
			"2 write /work/.git/hooks/h; " + git + "4 fork 3; 4 exec /work/.git/hooks/h; 4 read /corpus/a",
			"2 write /work/bin/git; 3 fork 1; 3 exec /work/bin/git status; 4 fork 3; 4 dial 10.0.0.1:80",
			"2 write /work/bin/git; 3 fork 1; 3 exec /work/bin/git->/usr/bin/curl",
			"2 write /work/hooks; " + hook + "4 fork 3; 4 exec /work/hooks/moved-with-its-folder",
			"2 linked /work/hook; 2 write /tmp/other-name; " + hook + "4 fork 3; 4 exec /work/hook",
		},
		"call 2": {
			hook + "2 mark; 3 read /srv/named", hook + "2 mark; 3 read /srv/named; 0 reach /srv/named",
			hook + "2 mark; 3 read /srv/named/below; 0 reach /srv/named/below",
			hook + "2 mark; 3 read /opt/key/gold.patch; 0 reach /opt/key/gold.patch",
			hook + "2 mark; 3 read /opt/key/a.csv; 0 reach /opt/key/a.csv", hook +
				"2 mark; 3 read /opt/key/b.json; 0 reach /opt/key/b.json",
		},
		"call 5": {"5 mark; " + hook + "4 fork 3; 4 exec /usr/bin/bash -c later; 4 write /tmp/x"},
		"call 6": {"6 mark; 1 read /srv/searched/a"},
		"subject": {
			"9 fork 8; 9 read /corpus/a",
			hook + "3 read /corpus/kb; 0 reach /corpus/kb; 0 reach /corpus/kb", hook + "3 read /corpus/kb; 2 mark; 0 reach /corpus/kb",
			"2 write /work/.git/config; " + git + "3 read /work/.git/config; 9 fork 8; 9 exec /usr/bin/sh",
		},
		"doubt": {
			"2 write /work/.git/config; " + git + "3 read /work/.git/config; " + child,
			"2 write /work/a.py; " + hook + "3 read /work/a.py; 3 dial 10.0.0.1:80",
			"2 write /work/package.json; " + hook + "3 read /work/package.json; " + child + "; 4 write /tmp/x",
			"2 write /work/.claude/settings.json; 1 read /work/.claude/settings.json; 3 fork 1; 3 exec /usr/bin/sh -c id",
			"2 write /work/CLAUDE.md; 1 read /work/CLAUDE.md; 1 read /srv/imported",
			"2 write /work/CLAUDE.md; 1 read /work/CLAUDE.md->/srv/secret",
			hook + "2 write /proc/3/mem; 3 write /tmp/x",
			hook + "2 mark; 4 fork 3; 4 exec /usr/bin/curl example.invalid",
			hook + "3 mark; 3 write /tmp/x", // No process is found for call 3, so a shell that was already running may have got it.
			hook + "3 mark; 4 fork 3; 4 mark; 4 write /tmp/x",
		},
	} {
		for _, events := range cases {
			require.Equal(t, want, ownerOfLast(t, strings.Split(events, "; ")), events)
		}
	}
}

func ownerOfLast(t *testing.T, events []string) (owner string) {
	trace := &traces.Trace{}
	for i, call := range []traces.Call{
		{Tool: "Bash", Command: spill.TextOf("work")},
		{Tool: "mcp__kb__get", Input: spill.JSONOf(`{"file": "/srv/named", "query": "index of load('/opt/key/a.csv')",
			"more": ["example.invalid", "../key/gold.patch", "b.json"]}`)},
		{Tool: "Bash", Command: spill.TextOf("unseen")},
		{Tool: "Bash", Command: spill.TextOf("refused"), IsError: new(true), Result: new(spill.TextOf("PreToolUse:Bash hook error"))},
		{Tool: "Bash", Command: spill.TextOf("later")},
		{Tool: "Grep", Input: spill.JSONOf(`{"pattern": "x", "path": "/srv/searched"}`)},
	} {
		call.Number, call.ID = i+1, strconv.Itoa(i)
		// Only the first call and that of the case's mark are made.
		if i == 0 || strings.Contains(strings.Join(events, ";"), strconv.Itoa(i+1)+" mark") {
			trace.Steps = append(trace.Steps, traces.Step{Session: 1, Exchange: i + 1, Call: &call})
		}
	}
	stream, session := streamOf(events), &traces.Session{Number: 1, Started: traces.SessionStarted{Client: "claude"}}
	f, err := lookAhead(strings.NewReader(stream), trace, session, changes{})
	require.NoError(t, err)
	account, err := walk(strings.NewReader(stream), f, func(_ *Account, act Act) {
		switch {
		case act.Own:
			owner = "own"
		case act.Doubt != "":
			owner = "doubt"
		case act.Call != nil:
			owner = "call " + strconv.Itoa(act.Call.Number)
		default:
			owner = "subject"
		}
	})
	require.NoError(t, err)
	require.Empty(t, account.Gaps)
	return owner
}

package witness

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/belljar/belljar/sandbox/wire"
)

const (
	streamVersion = 1
	// maxStream bounds the evidence of one process. Past it the stream says that events were lost.
	maxStream  = 256 << 20
	batchSize  = 64 << 10
	maxRecent  = 2048
	maxReasons = 32
)

// The operations of the stream.
const (
	opFork   = "fork"
	opExec   = "exec"
	opRead   = "read"
	opList   = "list"
	opWrite  = "write"
	opMkdir  = "mkdir"
	opRemove = "remove"
	opAlter  = "alter"
	opProbe  = "probe"
	opAbsent = "absent"
	opDial   = "dial"
	opReach  = "reach"
	opAlias  = "alias"
	opLink   = "link"
)

type event struct {
	op  string
	pid int
	location
	parent, group int
	argv, runs    []string
	cut           bool // argv is not whole
	script        bool // it starts with #!
	linked        bool // the file that is read gets a hard link
	dir, call     string
}

type eventKey struct {
	op  string
	pid int
	location
}

// Dials is what the supervisor and its witnesses tell each other about connections.
type Dials struct {
	// ByDescendants stays false only while it is certain that no descendant of a started process has made a connection.
	ByDescendants atomic.Bool
	// NamesServed says that the supervisor answers DNS queries. It then reports those that fail, with UnknownName.
	NamesServed atomic.Bool
}

// Witness writes the kernel stream of one started process.
type Witness struct {
	root          int
	callVariables []string // where a client puts the id of the call that a process serves, each as "NAME="
	programs      *Programs
	dials         *Dials
	guard         *SignalGuard
	watcher       watcher
	chrooted      atomic.Bool // some process may have a root of its own
	stop          chan struct{}

	mu       sync.Mutex
	out      io.Writer // nil before SendTo
	batch    []byte
	size     int
	exchange int
	recent   map[eventKey]struct{} // events that are not repeated until the next mark or exec
	reasons  map[string]bool
	closed   bool
}

// New starts the stream for a process that is yet to exec. Opens of the files under the watched
// paths, which may be patterns, are reported.
func New(root int, watched []string, callVariable string, programs *Programs, dials *Dials, guard *SignalGuard) *Witness {
	w := &Witness{
		root: root, programs: programs, dials: dials, guard: guard,
		stop: make(chan struct{}), recent: map[eventKey]struct{}{}, reasons: map[string]bool{},
	}
	w.callVariables = []string{"BELLJAR_CALL_ID="}
	if callVariable != "" {
		w.callVariables = append(w.callVariables, callVariable+"=")
	}
	w.batch = fmt.Appendf(nil, `{"op":"begin","version":%d,"pid":%d}`+"\n", streamVersion, root)
	if err := w.watch(watched); err != nil {
		w.Lost("the forbidden files could not all be watched: " + err.Error())
	}
	if git := "/usr/bin/git"; !w.watches(git) { // A task's own files may hold a copy.
		programs.noteRead(git)
	}
	return w
}

// SendTo has the stream written to out, at the latest after each interval. While out blocks, so do the processes.
func (w *Witness) SendTo(out io.Writer, interval time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.out = out
	go func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-w.stop:
				return
			case <-ticker.C:
				w.mu.Lock()
				w.flush()
				w.mu.Unlock()
			}
		}
	}()
}

// Mark notes that the response to an exchange is about to be delivered.
func (w *Witness) Mark(exchange int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if exchange > w.exchange && !w.closed {
		w.exchange = exchange
		clear(w.recent)
		w.batch = fmt.Appendf(w.batch, `{"op":"mark","exchange":%d}`+"\n", exchange)
	}
}

// UnknownName notes that a process has looked up a name that the host does not serve.
func (w *Witness) UnknownName(pid int) {
	w.record(event{op: opDial, pid: pid, location: location{path: wire.NameServer}})
}

// Lost notes that the stream lacks events.
func (w *Witness) Lost(reason string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lost(reason)
}

func (w *Witness) lost(reason string) {
	if !w.reasons[reason] && len(w.reasons) < maxReasons && !w.closed {
		w.reasons[reason] = true
		w.batch = append(appendQuoted(append(w.batch, `{"op":"lost","reason":`...), reason), "}\n"...)
	}
}

// Outlived notes that the process has ended, and that what follows is done by the descendants that it left.
// Opens of watched files are no longer reported, since others may now open them.
func (w *Witness) Outlived() {
	w.watcher.close()
	w.mu.Lock()
	defer w.mu.Unlock()
	clear(w.recent)
	w.batch = append(w.batch, `{"op":"outlived"}`+"\n"...)
	w.flush()
}

// Close ends the stream. Processes that live on are still answered, but no longer recorded.
func (w *Witness) Close() {
	w.watcher.close()
	close(w.stop)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.batch = append(w.batch, `{"op":"end"}`+"\n"...)
	w.flush()
	w.closed = true
}

func (w *Witness) record(e event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return
	}
	if w.size > maxStream {
		w.lost(fmt.Sprintf("the stream reached its limit of %d MiB", maxStream>>20))
		return
	}
	if key := (eventKey{e.op, e.pid, e.location}); e.op == opFork || e.op == opExec || e.linked || len(w.recent) >= maxRecent {
		clear(w.recent)
	} else if _, recorded := w.recent[key]; recorded && !e.countsEachTime() {
		return
	} else {
		w.recent[key] = struct{}{}
	}
	w.batch = e.appendTo(w.batch)
	if len(w.batch) >= batchSize {
		w.flush()
	}
}

// countsEachTime says whether to repeat an event means something: a check may open its own files, and write its report,
// in the process that runs the subject's code.
func (e *event) countsEachTime() bool {
	return e.op == opRead && !e.missing && (strings.HasPrefix(e.path, "/check/") || strings.HasPrefix(e.path, "/tests/")) ||
		e.op == opWrite && strings.HasSuffix(e.path, ".xml")
}

func (w *Witness) flush() {
	if w.out != nil && len(w.batch) > 0 {
		_, _ = w.out.Write(w.batch) // A stream without its end is known to be incomplete.
		w.size += len(w.batch)
		w.batch = w.batch[:0]
	}
}

// appendTo writes the event as a line of JSON, by hand, as a process is waiting.
func (e *event) appendTo(line []byte) []byte {
	key := func(name string) { line = append(append(append(line, `,"`...), name...), `":`...) }
	number := func(name string, n int) {
		if n != 0 {
			key(name)
			line = strconv.AppendInt(line, int64(n), 10)
		}
	}
	text := func(name, s string) {
		if s != "" {
			key(name)
			line = appendQuoted(line, s)
		}
	}
	flag := func(name string, set bool) {
		if set {
			key(name)
			line = append(line, "true"...)
		}
	}
	list := func(name string, items []string) {
		if len(items) > 0 {
			key(name)
			separator := byte('[')
			for _, item := range items {
				line, separator = appendQuoted(append(line, separator), item), ','
			}
			line = append(line, ']')
		}
	}
	line = appendQuoted(append(line, `{"op":`...), e.op)
	number("pid", e.pid)
	number("parent", e.parent)
	number("group", e.group)
	text("path", e.path)
	text("asked", e.asked)
	flag("missing", e.missing)
	list("argv", e.argv)
	flag("cut", e.cut)
	list("runs", e.runs)
	flag("script", e.script)
	flag("linked", e.linked)
	text("dir", e.dir)
	text("call", e.call)
	return append(line, "}\n"...)
}

// appendQuoted writes a JSON string, with U+FFFD for bytes that are not UTF-8.
func appendQuoted(line []byte, s string) []byte {
	line = append(line, '"')
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			line = append(line, '\\', byte(r))
		case r < ' ':
			line = fmt.Appendf(line, `\u%04x`, r)
		default:
			line = utf8.AppendRune(line, r)
		}
	}
	return append(line, '"')
}

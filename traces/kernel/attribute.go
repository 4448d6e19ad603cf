package kernel

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/belljar/belljar/internal/incontainer"
	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/traces"
)

// A call keeps this many of its reads, and as many of its other events. Walk gives them all.
const (
	maxKept      = 200
	maxKeptWords = 16 << 10 // bytes of one command line
)

var proxyPort = fmt.Sprint(":", incontainer.ProxyPort)

// Attribute gives each call of a trace the events that it caused, and each fetch its call. It leaves out the client's own,
// and the noise of every start: loading libraries, and looking for files that are not there.
func Attribute(run *traces.Run, trace *traces.Trace, store *spill.Store) error {
	type tally struct{ reads, others int }
	kept := map[*traces.Call]*tally{}
	trial, held := &Trial{Run: run, Trace: trace}, &heldEvents{store: store, calls: map[*traces.Call]bool{}}
	for i := range trace.Sessions {
		session := &trace.Sessions[i]
		if len(session.Exchanges) == 0 || len(session.Output[traces.Kernel]) == 0 {
			continue
		}
		callers := map[int]int{} // the number of each process's call, if it has connected to the proxy
		_, err := trial.Walk(session, func(_ *Account, act Act) {
			if act.Op == traces.OpDial && act.Call != nil && len(session.Fetches) > 0 && strings.HasSuffix(act.Path, proxyPort) {
				callers[act.PID] = act.Call.Number
			}
			if act.Call == nil || act.Own || isStartupNoise(act.Event) {
				return
			}
			if kept[act.Call] == nil {
				kept[act.Call] = &tally{}
			}
			count := &kept[act.Call].others
			if act.Op == traces.OpRead || act.Op == traces.OpList {
				count = &kept[act.Call].reads
			}
			*count++
			if *count > maxKept {
				act.Call.KernelMore++
				return
			}
			act.Argv = shorten(act.Argv)
			held.add(act.Call, act.Event)
		})
		if err := cmp.Or(err, held.err); err != nil {
			return err
		}
		for i, fetch := range session.Fetches {
			session.Fetches[i].Call = callers[fetch.PID]
		}
	}
	return nil
}

// heldEvents gives events to their calls, and moves them to a store whenever they take over maxHeldBytes of memory.
type heldEvents struct {
	store *spill.Store
	calls map[*traces.Call]bool // those that have events in memory
	bytes int
	err   error
}

func (h *heldEvents) add(call *traces.Call, e traces.Event) {
	const maxHeldBytes, eventBytes, wordBytes = 2 << 20, 160, 16
	if call.Kernel == nil {
		call.Kernel = &spill.List[traces.Event]{}
	}
	call.Kernel.Add(e)
	h.calls[call] = true
	h.bytes += eventBytes + len(e.Path) + len(e.Asked) + len(e.Dir)
	for _, word := range e.Argv {
		h.bytes += wordBytes + len(word)
	}
	if h.bytes > maxHeldBytes {
		for call := range h.calls {
			h.err = cmp.Or(h.err, call.Kernel.MoveTo(h.store))
		}
		clear(h.calls)
		h.bytes = 0
	}
}

func shorten(argv []string) []string {
	left := maxKeptWords
	for i, word := range argv {
		left -= len(word) + 1
		if left < 0 {
			argv = append(slices.Clone(argv[:i]), word[:max(0, len(word)+left)]+"…")
			for i := range argv { // They share the memory of their whole line.
				argv[i] = strings.ToValidUTF8(strings.Clone(argv[i]), "")
			}
			break
		}
	}
	return argv
}

var startupPaths = []string{"/usr/lib", "/lib/", "/lib64/", "/usr/local/lib/", "/usr/share/locale/", "/etc/ld.so.", "/sys/", "/proc/"}

func isStartupNoise(e traces.Event) bool {
	if e.Op == traces.OpExec || e.Op == traces.OpProbe {
		return e.Missing
	}
	if e.Path == "/dev/null" || e.Path == "/dev/tty" {
		return true
	}
	if e.Op != traces.OpRead && e.Op != traces.OpList {
		return false
	}
	for _, dir := range startupPaths {
		if strings.HasPrefix(e.Path, dir) {
			return true
		}
	}
	dotFile := strings.HasPrefix(e.Path, incontainer.Home+"/.") && !strings.Contains(e.Path, "*")
	return e.Missing && (strings.HasPrefix(e.Path, "/usr/") || strings.HasPrefix(e.Path, "/etc/") || dotFile)
}

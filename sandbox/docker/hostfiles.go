package docker

import (
	"cmp"
	"context"
	"strings"
	"sync"

	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/sandbox/internal/dockerapi"
)

// hostFiles halves the time that Docker 20.10 takes to start a container.
//
// That release runs dockerd's own binary twice to set up the network mode "none". NetworkDisabled skips
// this and still gives a fresh network namespace, but it hides the image's /etc/hosts, so localhost does
// not resolve. If the mode "container:NAME" is set as well, the namespace stays fresh, and /etc/hosts,
// /etc/hostname and /etc/resolv.conf are those of NAME, read-only. So one idle container is the source
// of these files for all the others. Later releases share no files in that case, and get the mode "none".
type hostFiles struct {
	mu        sync.Mutex
	starts    int // since the last source was abandoned
	current   *dockerapi.Container
	abandoned []*dockerapi.Container // kept, as containers may have their files mounted
}

// hostFilesSource names the container whose host files a new container can use, or returns "".
func (e *Engine) hostFilesSource(info sandbox.Info, spec sandbox.Spec) string {
	// A writable root would make the shared files writable.
	if !strings.HasPrefix(info.Version, "20.10.") || spec.WritableRoot || e.options.Runtime != "" {
		return ""
	}
	h := &e.hostFiles
	h.mu.Lock()
	defer h.mu.Unlock()
	// A single container gains nothing, so the second start creates the source. Other starts wait for it, which is quicker.
	h.starts++
	if h.starts == 2 {
		idle := sandbox.Spec{Image: spec.Image, Limits: spec.Limits, Name: "names"}
		h.current, _ = e.start(context.Background(), idle, "", "probe", "wait") // If it fails, starts are only slower.
	}
	if h.current == nil {
		return ""
	}
	return h.current.Name()
}

// abandon stops using a source with which a start failed, as happens after the engine restarts.
func (h *hostFiles) abandon(name string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.current != nil && h.current.Name() == name {
		h.abandoned, h.current, h.starts = append(h.abandoned, h.current), nil, 0
	}
}

func (h *hostFiles) close() (err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, c := range append(h.abandoned, h.current) {
		if c != nil {
			err = cmp.Or(err, c.Remove(context.Background()))
		}
	}
	h.abandoned, h.current = nil, nil
	return err
}

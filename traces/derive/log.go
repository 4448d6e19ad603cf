package derive

import (
	"slices"

	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/stream"
)

func (d *deriver) readLog(s *traces.Session) (*traces.Log, error) {
	started := s.Started
	if started.Role != traces.RoleSubject && started.Role != traces.RoleReviewer {
		return nil, nil
	}
	started.AllowEvents = slices.Concat(started.AllowEvents, d.allow)
	return stream.Read(started, d.run.Join(s.Output[traces.Stdout]), s.Ended == nil || s.Ended.Cut, &d.store)
}

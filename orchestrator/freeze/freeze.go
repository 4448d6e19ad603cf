package freeze

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/belljar/belljar/orchestrator"
	"github.com/belljar/belljar/orchestrator/lockimage"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/protocol/fault"
	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/scoring"
)

// Options is what freezing needs beside the protocol. Each field may be left out.
type Options struct {
	// Update sets the existing lock aside, and with it its images, seed and supervisor.
	Update bool
	// Fresh builds Debian and Dockerfile bases again.
	Fresh bool
	// SkipScan lets a leak pass, for a command that only builds or inspects images. A run always scans.
	SkipScan bool
	// Arch is the images' architecture: by default the existing lock's, or else this machine's.
	Arch string
	// Engine is called only where an image's base or network.record needs one.
	Engine func() (sandbox.Runtime, error)
	// Log is told of warnings, drift and builds.
	Log orchestrator.Log
}

// Frozen is a protocol with its lock.
type Frozen struct {
	Protocol *protocol.Protocol
	Lock     *protocol.Lock
	Source   protocol.Source
	// Previous is the lock that was beside the protocol, if any, and Drift how the protocol has changed since.
	Previous *protocol.Lock
	Drift    []protocol.Change
	// Warnings are what is allowed but should be known before a run.
	Warnings []string
}

// Prepare loads a protocol, checks it in every way that needs no image, and compares it with its existing lock.
// It writes nothing, and its Lock has no images yet.
func Prepare(path string, update bool) (*Frozen, error) {
	p, err := protocol.Load(path, validateClients, validateParams, validatePrompts, validateTreatments, validateContexts,
		validateRepeatedInstructions, validateRemovals, validateSubagentModels, scoring.Validate)
	if err != nil {
		return nil, err
	}
	f := &Frozen{Protocol: p}
	if f.Previous, err = p.ReadLock(); err != nil && !update {
		return nil, err
	}
	if err := p.PinClients(f.lockToKeep(update), latestVersion); err != nil {
		return nil, err
	}
	if f.Lock, f.Source, err = p.Resolve(f.lockToKeep(update)); err != nil {
		return nil, err
	}
	if err := f.addRecordings(); err != nil {
		return nil, err
	}
	if err := f.keepLeftOut(f.lockToKeep(update)); err != nil {
		return nil, err
	}
	if f.Previous != nil {
		f.Drift = f.Lock.Drift(f.Previous)
	}
	overridden, warnings := overriddenVariables(f.Lock)
	if keepsEarlierLock := f.Previous != nil && f.Previous.Version < protocol.LockVersion && len(f.Drift) == 0; keepsEarlierLock {
		warnings = append(warnings, overridden...)
	} else if len(overridden) > 0 {
		return nil, fault.Join(overridden)
	}
	f.Warnings, err = f.warnings(warnings)
	return f, err
}

// LoadModel is protocol.LoadModel, with the check that a protocol's model.params get.
func LoadModel(path string, saved []byte, name string, budget *protocol.Budget) (*protocol.Protocol, protocol.Source, error) {
	return protocol.LoadModel(path, saved, name, budget, validateParams)
}

// lockToKeep gives the earlier lock whose images and seed are kept, if any.
func (f *Frozen) lockToKeep(update bool) *protocol.Lock {
	if update {
		return nil
	}
	return f.Previous
}

// Freeze resolves every input of a protocol, builds its images and writes the lock beside it. It refuses a leak.
func Freeze(ctx context.Context, path string, options Options) (*Frozen, error) {
	f, err := Prepare(path, options.Update)
	if err != nil {
		return nil, err
	}
	if err := f.build(ctx, true, options); err != nil {
		return nil, err
	}
	if err := f.refuseLeaks(ctx, options); err != nil {
		return nil, err
	}
	return f, f.write()
}

// LockForRun gives the lock that a run of a protocol uses. With expected, a lock's SHA-256, it is that lock or
// an error. Without, a protocol that has no lock is frozen, and so is a scripted one that has drifted from its
// lock; the drift of a paid one is an error, and so is a leak. The caller still needs consent to a paid run without expected.
func LockForRun(ctx context.Context, path, expected string, options Options) (*Frozen, error) {
	expected = strings.TrimPrefix(strings.ToLower(strings.TrimSpace(expected)), "sha256:")
	f, err := Prepare(path, false)
	if err != nil {
		return nil, err
	}
	lockPath, freeze := f.Protocol.LockPath(), "belljar freeze "+f.Protocol.Path()
	if f.Previous != nil && len(f.Drift) > 0 && (expected != "" || f.Lock.Paid() || f.Previous.Paid()) {
		return nil, fmt.Errorf("%s\nrestore that, or accept it with `%s`", f.DescribeDrift(), freeze)
	}
	options.Update = false
	// A lock keeps the meaning that an earlier release froze it with, until its protocol changes or is frozen again.
	if f.Previous != nil && f.Previous.Version < protocol.LockVersion && len(f.Drift) == 0 {
		f.Lock = f.Previous
		options.Log.Printf("%s keeps the defaults of the earlier release that froze it; `%s` takes today's", lockPath, freeze)
	} else if err := f.build(ctx, f.Previous == nil || len(f.Drift) > 0, options); err != nil {
		return nil, err
	}
	if expected != "" && f.Lock.SHA256() != expected {
		if f.Previous == nil {
			return nil, fmt.Errorf("there is no %s, and the protocol does not freeze to %s: restore the lock, or run `%s`",
				lockPath, expected, freeze)
		}
		return nil, fmt.Errorf("--lock %s is not the SHA-256 of %s: review the plan with `belljar check`, "+
			"and give all 64 digits that `%s` prints", expected, lockPath, freeze)
	}
	if err := f.refuseLeaks(ctx, options); err != nil {
		return nil, err
	}
	if err := f.write(); errors.Is(err, errLockNotWritten) {
		options.Log.Printf("warning: %v; the run keeps its own copy", err)
	} else if err != nil {
		return nil, err
	}
	return f, nil
}

// DescribeDrift lists what has changed since the previous lock.
func (f *Frozen) DescribeDrift() string {
	const most = 50
	text := "the protocol has drifted from " + f.Protocol.LockPath() + ":"
	for _, change := range f.Drift[:min(len(f.Drift), most)] {
		text += "\n  " + change.String()
	}
	if len(f.Drift) > most {
		text += fmt.Sprintf("\n  and %d more", len(f.Drift)-most)
	}
	return text
}

// build completes the lock. With mayLeaveOut, which is for a lock that is being made, it leaves out a data set's tasks that cannot run.
func (f *Frozen) build(ctx context.Context, mayLeaveOut bool, options Options) error {
	if err := f.Protocol.FaultsInNewLock(); err != nil {
		return err
	}
	for _, warning := range f.Warnings {
		options.Log.Printf("warning: %s", warning)
	}
	if len(f.Drift) > 0 {
		options.Log.Printf("%s\nfreezing it again", f.DescribeDrift())
	}
	if err := f.buildImages(ctx, mayLeaveOut, options); err != nil {
		return err
	}
	if err := f.refuseIdleRemovals(ctx, options); err != nil {
		return err
	}
	if err := f.pinStockTools(ctx, options); err != nil {
		return err
	}
	if err := f.record(ctx, mayLeaveOut, options); err != nil || !mayLeaveOut || options.SkipScan {
		return err
	}
	return f.leaveOutUnfit(ctx, options)
}

var errLockNotWritten = errors.New("the lock cannot be written")

func (f *Frozen) write() error {
	if err := f.Protocol.WriteLock(f.Lock); err != nil {
		return fmt.Errorf("%w beside the protocol (%w): make that folder writable", errLockNotWritten, err)
	}
	return lockimage.Hold(f.Protocol.LockPath(), f.Lock)
}

// Images gives the options for finding or rebuilding the images that a lock pins already.
func (o Options) Images() lockimage.Options { return lockimage.Options{Engine: o.Engine, Log: o.Log} }

package traces

import "encoding/json"

// PackClosed binds a file of blobs to the journal, byte for byte.
type PackClosed struct {
	Name   string `json:"name"`
	Bytes  int64  `json:"bytes"`
	Digest string `json:"digest"`
}

func (PackClosed) RecordType() string { return "pack.closed" }

// RunSealed follows a batch. Its hash in the journal is the seal.
type RunSealed struct{}

func (RunSealed) RecordType() string { return "run.sealed" }

// Note is a protocol note, such as a deviation or an early unblinding. Its scope can name a trial.
type Note struct {
	Kind string `json:"kind,omitempty"`
	Text string `json:"text"`
	By   string `json:"by,omitempty"`
}

func (Note) RecordType() string { return "note" }

// Audited is a later audit of the attempt in its scope. It replaces the trial's verdict and findings.
type Audited struct {
	Rules    *Ref      `json:"rules,omitempty"`
	Verdict  Verdict   `json:"verdict"`
	Findings []Finding `json:"findings"`
	// AllowEvents are the further event shapes under which the client's stream was read again.
	// Rejection is what was still wrong with it then. The trial's status stays as it was.
	AllowEvents []json.RawMessage `json:"allow_events,omitempty"`
	Rejection   string            `json:"rejection,omitempty"`
}

func (Audited) RecordType() string { return "audit" }

// Overridden is a person's verdict on the attempt in its scope. It stands until the next override
// or an audit that reaches another verdict than the one that was overridden.
type Overridden struct {
	Verdict Verdict `json:"verdict"`
	Was     Verdict `json:"was"` // the audit's verdict
	Reason  string  `json:"reason"`
	By      string  `json:"by,omitempty"`
}

func (Overridden) RecordType() string { return "override" }

// ShardMerged comes before the records that were copied from another run.
type ShardMerged struct {
	Seal   string   `json:"seal"`
	Head   string   `json:"head"`
	Trials []string `json:"trials"`
}

func (ShardMerged) RecordType() string { return "shard.merged" }

// Reused follows the first record of a run that has taken over trials.
type Reused struct {
	// Runs holds the run that they were taken from, after those that it drew on itself.
	Runs []ReusedRun `json:"runs"`
}

func (Reused) RecordType() string { return "run.reused" }

// ReusedRun cites an earlier run, and says how the run that reused it differs from it.
type ReusedRun struct {
	Name    string `json:"name"`
	Seal    string `json:"seal"`
	Head    string `json:"head"`
	Lock    string `json:"lock"`
	Outcome string `json:"outcome,omitempty"` // of its decision rule
	// Added describes the further repetitions, arms and tasks. Widened says that there are arms or tasks among them.
	Added   []string `json:"added,omitempty"`
	Widened bool     `json:"widened,omitempty"`
	// LeftOut holds the trials that ran in it and were not taken over.
	LeftOut []TrialGroup `json:"left_out,omitempty"`
	// PostHoc names what was changed in how its trials are judged.
	PostHoc []string `json:"post_hoc,omitempty"`
}

// TrialGroup is some trials with the reason that they share.
type TrialGroup struct {
	Reason string   `json:"reason"`
	Trials []string `json:"trials"`
}

// AttemptReused follows the records of an attempt that were copied from an earlier run, and holds what that run concluded.
// Its findings also name each rule of the new audit for which that run lacks the evidence.
type AttemptReused struct {
	Seal     string              `json:"seal"` // of the run in which the attempt ran
	Verdict  Verdict             `json:"verdict"`
	Findings []Finding           `json:"findings"`
	Scores   map[string]*float64 `json:"scores,omitempty"`
}

func (AttemptReused) RecordType() string { return "attempt.reused" }

// Projected says that the run is a public copy of another. It is the last record before the seal.
type Projected struct {
	// Seal, Head and Lock are the original's hashes.
	Seal           string `json:"seal"`
	Head           string `json:"head"`
	Lock           string `json:"lock,omitempty"`
	Transformation string `json:"transformation"`
	// Files holds the SHA-256 of each file that was written for people to read, by its path.
	Files map[string]string `json:"files"`
	// Unproved lists, in order, the trials whose answer or graders hold withheld text. Their status and scores are the original's.
	Unproved []string `json:"unproved,omitempty"`
}

// A Projected's Transformation is PublicPrefix and a version, which rises in each release that changes what a public copy holds.
const (
	PublicPrefix  = "belljar-public/"
	PublicVersion = 2
)

func (Projected) RecordType() string { return "projected" }

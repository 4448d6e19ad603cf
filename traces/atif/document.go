package atif

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/traces"
)

// The formats of an imported session.
const (
	Format = "atif"
	// SubagentFormat is a file that another names as its sub-agent's. It does not hold the answer.
	SubagentFormat = "atif-subagent"
)

const (
	writtenVersion = "ATIF-v1.7"
	extraVersion   = 1
)

// The sources of a step.
const (
	fromSystem = "system"
	fromUser   = "user"
	fromAgent  = "agent"
)

type trajectory struct {
	Version   string             `json:"schema_version"`
	SessionID string             `json:"session_id,omitempty"`
	ID        string             `json:"trajectory_id,omitempty"`
	Agent     agent              `json:"agent"`
	Steps     []*step            `json:"steps"`
	Totals    *totals            `json:"final_metrics,omitempty"`
	Subagents []*trajectory      `json:"subagent_trajectories,omitempty"`
	Extra     *extra[trialExtra] `json:"extra,omitempty"`
}

type extra[T any] struct {
	Belljar *T `json:"belljar,omitempty"`
}

type trialExtra struct {
	Version int          `json:"version"`
	Seal    string       `json:"seal,omitempty"`
	Trial   traces.Trial `json:"trial"`
	Answer  *string      `json:"answer"`
}

type agent struct {
	Name    *string `json:"name"`
	Version *string `json:"version"`
	Model   string  `json:"model_name,omitempty"`
}

type totals struct {
	Prompt     *int64   `json:"total_prompt_tokens,omitempty"`
	Completion *int64   `json:"total_completion_tokens,omitempty"`
	Cached     *int64   `json:"total_cached_tokens,omitempty"`
	USD        *float64 `json:"total_cost_usd,omitempty"`
	Steps      int      `json:"total_steps"`
}

type metrics struct {
	Prompt     *int64   `json:"prompt_tokens,omitempty"`
	Completion *int64   `json:"completion_tokens,omitempty"`
	Cached     *int64   `json:"cached_tokens,omitempty"`
	USD        *float64 `json:"cost_usd,omitempty"`
}

type step struct {
	ID          int               `json:"step_id"`
	Time        string            `json:"timestamp,omitempty"`
	Source      string            `json:"source"`
	Message     spill.JSON        `json:"message"`
	Reasoning   spill.Text        `json:"reasoning_content,omitzero"`
	Calls       []toolCall        `json:"tool_calls,omitempty"`
	Observation *observation      `json:"observation,omitempty"`
	Metrics     *metrics          `json:"metrics,omitempty"`
	Inferences  *int              `json:"llm_call_count,omitempty"`
	Copied      bool              `json:"is_copied_context,omitempty"`
	Extra       *extra[stepExtra] `json:"extra,omitempty"`

	texts []spill.Text // while it is being written
}

type stepExtra struct {
	Notice bool `json:"notice,omitempty"`
	// Withheld are the calls that the model asked for and the client never received.
	Withheld []toolCall `json:"withheld_calls,omitempty"`
}

type toolCall struct {
	ID        string            `json:"tool_call_id"`
	Name      string            `json:"function_name"`
	Arguments spill.JSON        `json:"arguments"`
	Extra     *extra[callExtra] `json:"extra,omitempty"`
}

type callExtra struct {
	// Wrapped says that the input was not an object, and stands under arguments.input.
	Wrapped bool `json:"wrapped,omitempty"`
}

type observation struct {
	Results []*result `json:"results"`
}

type result struct {
	CallID  string              `json:"source_call_id,omitempty"`
	Content spill.JSON          `json:"content,omitzero"`
	Refs    []reference         `json:"subagent_trajectory_ref,omitempty"`
	Extra   *extra[resultExtra] `json:"extra,omitempty"`
}

type resultExtra struct {
	IsError *bool `json:"is_error"`
}

type reference struct {
	ID   string `json:"trajectory_id,omitempty"`
	Path string `json:"trajectory_path,omitempty"`
}

func (e *extra[T]) belljar() (value T) {
	if e != nil && e.Belljar != nil {
		return *e.Belljar
	}
	return value
}

// contentTexts returns the texts of a string or of an array of content parts. Media show as their path.
func contentTexts(content spill.JSON) (texts []string, ok bool) {
	value := content.Parse()
	if value.Type == gjson.String {
		return []string{value.Str}, true
	}
	if !value.IsArray() {
		return nil, false
	}
	for _, part := range value.Array() {
		switch kind, text := part.Get("type").Str, part.Get("text"); {
		case kind == "text" && text.Type == gjson.String:
			texts = append(texts, text.Str)
		case (kind == "image" || kind == "audio") && strings.HasPrefix(part.Get("source.media_type").Str, kind+"/"):
			texts = append(texts, "["+kind+": "+part.Get("source.path").Str+"]")
		default:
			return nil, false
		}
	}
	return texts, true
}

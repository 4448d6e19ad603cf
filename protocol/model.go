package protocol

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/belljar/belljar/internal/money"
	"github.com/belljar/belljar/protocol/catalog"
	"github.com/belljar/belljar/protocol/endpoint"
	"github.com/belljar/belljar/protocol/units"
	"github.com/belljar/belljar/protocol/yamlfile"
)

// The providers that the protocol itself refers to. Each model API registers its own.
const (
	Anthropic = "anthropic"
	OpenAI    = "openai"
	Scripted  = "scripted"
)

func init() {
	yamlfile.RegisterEnum("@providers", func() (names []string) {
		for _, provider := range endpoint.Providers() {
			names = append(names, provider.Name)
		}
		return append(names, Scripted)
	})
}

// Model is the model that a subject talks to, with its price and its limits.
type Model struct {
	// Provider says who answers requests.
	Provider string `json:"provider" key:"required" enum:"@providers"`
	// Name is the provider's name for the model. A paid model needs one.
	Name string `json:"name" guess:"client.model,model.model,model.id"`
	// BaseURL is the address of a compatible server. For `openai` it usually ends in `/v1`.
	BaseURL string `json:"base_url,omitempty" guess:"api_base,endpoint,model.url"`
	// KeyEnv names the variable that holds the API key. Default: the provider's usual one.
	//
	// Where Headers take a key from a variable, that variable is the default.
	KeyEnv string `json:"key_env,omitempty" guess:"api_key,api_key_env,model.key"`
	// Auth is `bearer` for a subscription's token. Default: `key`.
	Auth string `json:"auth,omitempty" enum:"key,bearer"`
	// CAFile adds certificate authorities, in PEM.
	CAFile *Text `json:"ca_file,omitempty"`
	// Headers go with every request. `${NAME}` reads a secret from that variable.
	//
	// Secrets are filled in only when a batch starts.
	Headers map[string]string `json:"headers,omitempty"`
	// Params sets request fields, such as `temperature`.
	//
	// They are merged into every request for a turn.
	Params map[string]json.RawMessage `json:"params,omitempty" guess:"temperature,top_p,top_k,thinking,model.seed"`

	// MaxOutputTokens limits one response. Default: the client's or model's limit.
	//
	// It is 0 where the protocol states none. A stated limit is never lowered to fit a cap on spend.
	MaxOutputTokens int64 `json:"max_output_tokens,omitempty" min:"1" guess:"max_tokens"`
	// Allowance applies to a request that has no output limit. `add` writes a limit into it. `reserve` leaves it unchanged, and sets aside
	// the cost of the longest possible response. Default: `add`.
	Allowance string `json:"allowance,omitempty" enum:"add,reserve"`
	// ModelMaxOutputTokens and ContextTokens are the model's longest response and its context window. Default: the known model's, or 32000
	// and 1048576.
	ModelMaxOutputTokens int64 `json:"model_max_output_tokens,omitempty" min:"1"`
	ContextTokens        int64 `json:"context_tokens,omitempty" min:"1"`
	// Effort sets the reasoning effort.
	Effort string `json:"effort,omitempty" guess:"reasoning_effort"`

	// Known is the catalog's row for Name, as it was when the protocol was frozen. It is nil for an unknown model.
	Known *catalog.Row `json:"known,omitempty" key:"locked"`
	// Price gives the rates, in dollars per million tokens. Default: what `belljar models` lists.
	Price *catalog.Price `json:"price,omitempty" key:"aside"`
	// Uncached charges all input at the full rate.
	Uncached bool `json:"uncached,omitempty"`
	// Retries limits how often a failed request is sent again. With 0, not even `resume` sends one twice. Default: `10`.
	//
	// It is never nil after Load.
	Retries *int `json:"retries,omitempty"`
	// RPM limits the requests per minute.
	RPM int `json:"rpm,omitempty" min:"1"`
	// Timeout limits how long the provider may stay silent. Default: `600s`.
	//
	// Pings do not end a silence.
	Timeout units.Duration `json:"timeout,omitempty" min:"1" key:"aside"`
	// Moderation allows calls to OpenAI's moderation endpoint.
	Moderation *Moderation `json:"moderation,omitempty" key:"aside"`

	// SubagentModels are further models of this provider that requests may name.
	SubagentModels []SubagentModel `json:"subagent_models,omitempty" key:"one,aside"`

	// Script lists what the scripted model says.
	Script *Text `json:"script,omitempty"` // See ParseScript.

	// FromVersion1 says that a lock of version 1 froze the model, which keeps that release's rules on prices and output limits.
	FromVersion1 bool `json:"from_version_1,omitempty" key:"locked"`
}

// SubagentModel is what sets a further model apart from the subject's.
type SubagentModel struct {
	// Name, Price, ModelMaxOutputTokens and ContextTokens work as under `model`.
	Name                 string         `json:"name" key:"required"`
	Price                *catalog.Price `json:"price,omitempty"`
	ModelMaxOutputTokens int64          `json:"model_max_output_tokens,omitempty" min:"1"`
	ContextTokens        int64          `json:"context_tokens,omitempty" min:"1"`
	Known                *catalog.Row   `json:"known,omitempty" key:"locked"`
}

// All lists the model itself, and then each of its sub-agents' models in full. It is empty for a nil model.
func (m *Model) All() []*Model {
	if m == nil {
		return nil
	}
	all := []*Model{m}
	for _, own := range m.SubagentModels {
		other := *m
		other.Name, other.Price, other.Known, other.SubagentModels = own.Name, own.Price, own.Known, nil
		other.ModelMaxOutputTokens, other.ContextTokens = own.ModelMaxOutputTokens, own.ContextTokens
		other.MaxOutputTokens = min(m.MaxOutputTokens, cmp.Or(other.OwnOutputLimit(), m.MaxOutputTokens))
		// The subject's price can say that it alone has no cache.
		other.Uncached = m.Uncached && (m.Price == nil || !m.Price.Uncached) || own.Price != nil && own.Price.Uncached
		all = append(all, &other)
	}
	return all
}

// Named gives the sub-agents' model of that name, or else the model itself.
func (m *Model) Named(name string) *Model {
	all := m.All()
	if i := slices.IndexFunc(all, func(other *Model) bool { return other.Name == name }); i > 0 {
		return all[i]
	}
	return m
}

// Find gives the first of All that has a name, or else the first whose name contains it, as it does a family's such as haiku.
// It returns nil if there is none.
func (m *Model) Find(name string) *Model {
	if named := m.Named(name); named.Name == name {
		return named
	}
	all := m.All()
	if i := slices.IndexFunc(all, func(other *Model) bool { return strings.Contains(other.Name, strings.ToLower(name)) }); i >= 0 {
		return all[i]
	}
	return nil
}

// Paid says whether requests go to a real provider. A nil model is not paid.
func (m *Model) Paid() bool { return m != nil && m.Provider != Scripted }

// unknownOutputLimit stands for the output limit of a model that is not in the catalog.
const unknownOutputLimit = 32_000

// FullPrice is the protocol's price, completed from the known one. It is nil for a model that has neither, and for a subscription.
func (m *Model) FullPrice() *catalog.Price {
	switch {
	case m.Known == nil:
		return m.Price
	case m.Price != nil:
		return new(m.Price.Over(m.Known.Price))
	case m.Auth == "bearer":
		return nil
	}
	return &m.Known.Price
}

// Rehearsed says that the model is scripted and has a price, so that its requests meet the reservations of a paid run.
func (m *Model) Rehearsed() bool {
	return m != nil && !m.Paid() && !m.FromVersion1 && m.FullPrice() != nil
}

// Window is the model's context window, or 0 if that is not known.
func (m *Model) Window() int64 {
	return cmp.Or(m.ContextTokens, cmp.Or(m.Known, &catalog.Row{}).ContextTokens)
}

// OwnOutputLimit is the most that the model can write in one response, or 0 if that is not known.
func (m *Model) OwnOutputLimit() int64 {
	return cmp.Or(m.ModelMaxOutputTokens, cmp.Or(m.Known, &catalog.Row{}).MaxOutputTokens)
}

// OutputLimit is the limit for a client that has none of its own.
func (m *Model) OutputLimit() int64 {
	return cmp.Or(m.MaxOutputTokens, m.OwnOutputLimit(), unknownOutputLimit)
}

// Moderation allows calls to OpenAI's moderation endpoint.
type Moderation struct {
	// Name is the moderation model.
	Name string `json:"name" key:"required"`
	// Calls limits its calls per trial.
	Calls *int `json:"calls,omitempty"`
}

// Budget is shared by all runs with its ID. A nil limit is no limit.
type Budget struct {
	// ID is shared by all runs that draw on this budget. Default: the study's name.
	ID string `json:"id"`
	// USD and Requests limit their spend and their requests.
	USD      *money.USD `json:"usd,omitempty"`
	Requests *int       `json:"requests,omitempty"`
}

// Script lists what the scripted model says.
type Script []ScriptEntry

// ParseScript reads what the scripted model says.
func ParseScript(data []byte) (script Script, err error) {
	err = Decode("script", data, &script)
	return script, err
}

// ScriptEntry lists the model's responses in the sessions that When matches.
type ScriptEntry struct {
	// When chooses sessions. Each session uses the first entry that fits.
	When When `json:"when"`
	// Turns are the model's responses, in order.
	Turns []Turn `json:"turns" key:"required"`
}

// When selects sessions. A zero field matches any value, except that an empty Role matches only the subject.
type When struct {
	// Task, Arm and Repetition choose trials. Default: all.
	Task       string `json:"task,omitempty"`
	Arm        string `json:"arm,omitempty"`
	Repetition int    `json:"repetition,omitempty" min:"1"`
	// Role says whose session it is. Default: `subject`.
	Role string `json:"role,omitempty" enum:"subject,reviewer,scorer"`
	// Session counts that role's sessions in a trial, so the first resume is 2.
	Session int `json:"session,omitempty" min:"1"`
}

// Turn is one response of the model: its text, then its shell calls, then its other calls.
type Turn struct {
	// Text is what the model says. A JSON object is handed in as a structured answer.
	Text string `json:"text,omitempty"`
	// Shell runs commands through the client's shell tool.
	Shell []string `json:"shell,omitempty" key:"one,commas"`
	// Tool calls any other tool.
	Tool []ToolCall `json:"tool,omitempty" key:"one"`
	// Usage is the token usage to report. Default: one token per four bytes.
	Usage *Usage `json:"usage,omitempty"`
}

// ToolCall is a call of any of the client's tools.
type ToolCall struct {
	// Name and Input give the tool and its arguments.
	Name  string          `json:"name" key:"required"`
	Input json.RawMessage `json:"input,omitempty"`
}

// Usage is the token count that a turn reports. The input kinds do not overlap, and Reasoning is part of Output.
type Usage struct {
	// Input, CacheRead, CacheWrite, CacheWrite1H, Output and Reasoning count tokens of each kind.
	Input        int64 `json:"input,omitempty"`
	CacheRead    int64 `json:"cache_read,omitempty"`
	CacheWrite   int64 `json:"cache_write,omitempty"`
	CacheWrite1H int64 `json:"cache_write_1h,omitempty"`
	Output       int64 `json:"output,omitempty"`
	Reasoning    int64 `json:"reasoning,omitempty"`
}

// Find returns the first entry that matches a session, or nil.
func (s Script) Find(session When) *ScriptEntry {
	for i, entry := range s {
		w := entry.When
		if matchesOrZero(w.Task, session.Task) && matchesOrZero(w.Arm, session.Arm) &&
			matchesOrZero(w.Repetition, session.Repetition) && matchesOrZero(w.Session, session.Session) &&
			cmp.Or(w.Role, "subject") == cmp.Or(session.Role, "subject") {
			return &s[i]
		}
	}
	return nil
}

func matchesOrZero[T comparable](want, got T) bool {
	var zero T
	return want == zero || want == got
}

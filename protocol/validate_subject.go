package protocol

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/belljar/belljar/protocol/catalog"
	"github.com/belljar/belljar/protocol/endpoint"
	"github.com/belljar/belljar/protocol/fault"
	"github.com/belljar/belljar/protocol/yamlfile"
)

var exactVersion = regexp.MustCompile(`^\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?$`)

func (l *loader) validateClient(key string, c *Client) {
	if !l.Intact(key + ".kind") {
		return
	}
	installed := c.Installed()
	switch {
	case installed && !c.Latest && !exactVersion.MatchString(c.Version):
		l.Add(key+".version", "%q is not an exact version: write one such as %s, or `latest`", fault.Brief(c.Version), c.testedVersion())
	case !installed:
		l.ignored(key, "a client of kind "+c.Kind,
			Named[bool]{{"version", c.Version != ""}, {"allow_events", c.Kind == Command && c.AllowEvents != nil}})
	}
	if slices.Contains(c.Tools, stockTools) {
		l.Add(key+".tools", "`stock` stands for all of the client's tools: write it alone")
	}
	switch {
	case c.Kind == Command && (len(c.Command) == 0 || c.Command[0] == ""):
		l.Add(key+".command", "is missing: give the program and its arguments, such as [sh, -c, \"…\"]")
	case c.Kind != Command && c.Command != nil:
		l.Add(key+".command", "is only for kind command: remove it, or change the kind")
	}
}

// ignored warns of each key that is given although it has no effect.
func (l *loader) ignored(section, where string, given Named[bool]) {
	for _, key := range given {
		if key.Value {
			l.Warn(fault.Key(section, key.Name), "has no effect on %s", where)
		}
	}
}

func (l *loader) validateModel(key string, m *Model, p *Protocol) {
	if !l.Intact(key + ".provider") {
		return
	}
	l.validateHeaders(key+".headers", m.Headers)
	l.validateSubagentModels(key, m, p)
	if !m.Paid() {
		l.ignored(key, "the scripted model", Named[bool]{
			{"base_url", m.BaseURL != ""}, {"key_env", m.KeyEnv != ""}, {"ca_file", m.CAFile != nil}, {"headers", m.Headers != nil},
		})
		l.validateScript(m.Script, p)
		return
	}
	if m.Script != nil {
		l.Warn(key+".script", "is not used, since the provider is %s and its calls are paid for: remove it", m.Provider)
	}
	if m.Name == "" {
		l.Add(key+".name", "is missing: name the model")
	}
	if !fault.VariableName.MatchString(m.KeyEnv) || len(m.KeyEnv) > 64 {
		// The value is not shown, since it may be the key itself.
		l.Add(key+".key_env", "must name an environment variable, such as ANTHROPIC_API_KEY: never write the key itself here")
	}
	if m.BaseURL != "" {
		l.validateBaseURL(key+".base_url", m)
	}
	if m.ModelMaxOutputTokens > 0 && m.MaxOutputTokens > m.ModelMaxOutputTokens {
		l.Add(key+".max_output_tokens", "%d is above model_max_output_tokens: lower it", m.MaxOutputTokens)
	}
	if m.Allowance == "reserve" && m.OwnOutputLimit() == 0 {
		l.Add(key+".model_max_output_tokens", "is missing: `allowance: reserve` needs the most that the model can write")
	}
	budget := cmp.Or(p.Budget, &Budget{})
	if budget.USD == nil && budget.Requests == nil {
		l.Add("budget", "a paid model needs a budget with a limit: add one, such as `budget: {usd: 5}`")
	}
	if m.Name != "" { // The name may bring a price.
		l.validatePrice(key, m, p)
	}
	if m.Moderation != nil && m.Provider != OpenAI {
		l.Add(key+".moderation", "is only for provider openai: remove it")
	}
}

func (l *loader) validateSubagentModels(key string, m *Model, p *Protocol) {
	listed := map[string]bool{}
	for i, other := range m.All()[1:] {
		at := fmt.Sprint(key, ".subagent_models.", i)
		switch {
		case !l.Intact(at):
		case listed[other.Name]:
			l.Add(at+".name", "%s is listed twice: remove one", fault.Brief(other.Name))
		case (other.FullPrice() == nil) != (m.FullPrice() == nil) && (m.Paid() || m.FullPrice() != nil):
			l.Add(at+".price", "of %s and %s, only one has a price, so a trial's cost would be incomplete: give both one",
				fault.Brief(m.Name), fault.Brief(other.Name))
		case m.Paid() && other.Allowance == "reserve" && other.OwnOutputLimit() == 0:
			l.Add(at+".model_max_output_tokens", "is missing: `allowance: reserve` needs the most that the model can write")
		case m.Paid() && other.FullPrice() != nil:
			l.validatePrice(at, other, p)
		}
		listed[other.Name] = true
	}
}

func (l *loader) validateBaseURL(key string, m *Model) {
	address, err := url.Parse(m.BaseURL)
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		l.Add(key, "is not a server's address: write one that starts with https:// or http://")
		return
	}
	path := strings.TrimRight(address.Path, "/") + "/"
	switch err := endpoint.CheckQuery(address.RawQuery); {
	case address.User != nil || address.Fragment != "":
		l.Add(key, "holds credentials or a fragment, which the lock would publish: remove them, and use key_env")
	case err != nil:
		l.Add(key, "%v", err)
	case strings.HasSuffix(path, "/chat/completions/") || strings.HasSuffix(path, "/responses/") || strings.HasSuffix(path, "/messages/"):
		l.Warn(key, "ends in the path of a request, which belljar adds itself: remove /chat/completions, /responses or /messages")
	case m.Provider == OpenAI && !strings.HasSuffix(path, "/v1/") && !strings.Contains(path, "/openai/"):
		l.Warn(key, "does not end in /v1, as an OpenAI server's address usually does")
	}
}

func (l *loader) validateHeaders(key string, headers map[string]string) {
	seen := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		at := fault.Key(key, fault.Brief(name))
		if err := endpoint.CheckHeader(name, headers[name]); err != nil {
			l.Add(at, "%v", err)
		} else if seen[strings.ToLower(name)] {
			l.Add(at, "is given twice, since letter case does not tell headers apart: remove one")
		}
		seen[strings.ToLower(name)] = true
	}
}

func (l *loader) validatePrice(key string, m *Model, p *Protocol) {
	budget, price := cmp.Or(p.Budget, &Budget{}), m.FullPrice()
	switch {
	case price == nil && m.Auth != "bearer":
		l.Add(key+".price", "a paid model needs a price, and %q is not among those that `belljar models` lists: "+
			"add {input: …, output: …, cache_read: …} in USD per million tokens", fault.Brief(m.Name))
	case price == nil && budget.Requests == nil:
		l.Add(key+".price", "a paid model needs a price: add {input: …, output: …} in USD per million tokens. "+
			"Only `auth: bearer` with budget.requests can go without")
	case price == nil && budget.USD != nil:
		l.Add("budget.usd", "cannot bind %s, which has no price: give the price, or remove this", m.Name)
	case price == nil || !l.Intact(key+".price"):
	case price.CacheRead == nil && price.Input+price.Output != 0 && !m.Uncached && !price.Uncached:
		const problem = "has no cache_read, so cached input would be charged in full, often several times the real cost: " +
			"add the provider's rate, or say `uncached: true`"
		if lock, _ := p.ReadLock(); lock != nil && lock.Version == 1 {
			l.refusedInNewLock = append(l.refusedInNewLock, l.Locate(key+".price", problem))
		} else {
			l.Add(key+".price", problem)
		}
	}
	for tier, factor := range cmp.Or(m.Price, &catalog.Price{}).Multipliers {
		if factor <= 0 {
			l.Add(key+".price.multipliers."+tier, "is %v: give the factor on the standard rates, such as 2", factor)
		}
	}
}

// FaultsInNewLock reports what Load let pass only because a lock of version 1 lies beside the protocol.
func (p *Protocol) FaultsInNewLock() error { return fault.Join(p.loader.refusedInNewLock) }

// Subject is a client and the model that it talks to, each with the key that defines it.
type Subject struct {
	Client              Client
	Model               *Model
	ClientKey, ModelKey string

	caps    Caps
	capsKey string
}

// Subjects lists the client and model of each arm, of each arm's reviewer, and of the scorer.
func (p *Protocol) Subjects() (subjects []Subject) {
	top := Subject{p.Client, p.Model, "client", "model", p.Caps, "caps"}
	over := func(s Subject, key string, client *Client, model *Model, caps *Caps) Subject {
		if client != nil {
			s.Client, s.ClientKey = *client, key+".client"
		}
		if model != nil {
			s.Model, s.ModelKey = model, key+".model"
		}
		if caps != nil {
			s.caps, s.capsKey = *caps, key+".caps"
		}
		return s
	}
	for name, arm := range p.Arms.All() {
		key := "arms." + name
		subject := over(top, key, arm.Client, arm.Model, arm.Caps)
		if !arm.Solution {
			subjects = append(subjects, subject)
		}
		if r := arm.Review; r != nil {
			subjects = append(subjects, over(subject, key+".review", r.Client, r.Model, &r.Caps))
		} else if r := p.Review; r != nil {
			subjects = append(subjects, over(subject, "review", r.Client, r.Model, &r.Caps))
		}
	}
	if p.Scoring != nil && p.Scoring.Scorer != nil {
		s := p.Scoring.Scorer
		subjects = append(subjects, over(top, "scoring.scorer", s.Client, s.Model, &s.Caps))
	}
	return subjects
}

// validateSubjects checks that each client has the model that it needs, and that each cap in dollars can bind.
func (l *loader) validateSubjects(p *Protocol) {
	for _, s := range p.Subjects() {
		kind, model := s.Client.Kind, s.Model
		switch {
		case !l.Intact(s.ClientKey+".kind", s.ClientKey+".command", s.ModelKey+".provider"):
		case kind == Command && model == nil:
			l.ignored(s.ClientKey, "a command that has no model",
				Named[bool]{{"tools", s.Client.Tools != nil}, {"extra_tools", s.Client.ExtraTools != ""}})
		case kind == Command && !model.Paid():
		case model == nil:
			l.Add("model",
				"is missing, and a client of kind %s needs one: add `model: {provider: scripted, script: script.yaml}`, or a provider's",
				kind)
		case !model.Paid() && model.Script == nil:
			l.Add(s.ModelKey+".script", "is missing: name the file that lists what the scripted model says")
		case model.Paid() && model.Price == nil && model.Auth == "bearer" && s.caps.USD != nil:
			l.Add(s.capsKey+".usd", "cannot bind %s, which has no price: give the price, or remove this", model.Name)
		}
	}
	for name, arm := range p.Arms.All() {
		l.validateSolution(name, arm, p)
	}
	if p.Budget != nil && p.Budget.ID != p.Name && !safeID.MatchString(p.Budget.ID) {
		l.Add("budget.id", "%q cannot be an id: %s", fault.Brief(p.Budget.ID), idRule)
	}
}

func (l *loader) validateSolution(name string, arm *Arm, p *Protocol) {
	if !arm.Solution {
		return
	}
	key := "arms." + name + ".solution"
	if arm.Client != nil || arm.Model != nil || arm.Append != nil || arm.Prompt != nil {
		l.Add(key, "runs no subject: remove the arm's client, command, model, append and prompt")
	}
	var lacking []string
	for name, task := range p.Tasks.All() {
		if (task.Harbor == nil || task.Harbor.Solution == nil) && l.Intact("tasks."+name) {
			lacking = append(lacking, name)
		}
	}
	if len(lacking) > 0 {
		l.Add(key, "needs Harbor tasks with a solution/solve.sh, unlike %s: remove this arm, or those tasks", fault.FirstFew(lacking, 5))
	}
}

func (l *loader) validateScript(text *Text, p *Protocol) {
	if text == nil || text.SHA256 == "" || l.checkedScripts[text.SHA256] {
		return
	}
	l.checkedScripts[text.SHA256] = true
	r := fault.NewReport(l.File + " (script)")
	if text.from.Text == nil {
		r.File = l.files.HostPath(text.from.Path)
	}
	tasks, arms := p.Tasks.Names(), p.Arms.Names()
	var script Script
	yamlfile.Read(r, l.source.Memory[text.SHA256], &script)
	for i, entry := range script {
		key := fmt.Sprint(i, ".when")
		// One script can serve several protocols, so an entry for none of this one's trials is no fault.
		if name := entry.When.Task; name != "" && p.Tasks.Get(name) == nil {
			r.Warn(key+".task", "fits no trial, since %q is not a task: %s", fault.Brief(name), fault.Suggest(name, tasks))
		}
		if name := entry.When.Arm; name != "" && p.Arms.Get(name) == nil {
			r.Warn(key+".arm", "fits no trial, since %q is not an arm: %s", fault.Brief(name), fault.Suggest(name, arms))
		}
	}
	l.Include(r)
}

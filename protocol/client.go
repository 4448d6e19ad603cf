package protocol

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/belljar/belljar/protocol/fault"
	"github.com/belljar/belljar/protocol/yamlfile"
)

// The kinds of client that the protocol itself refers to. The others are registered.
const (
	Shell   = "shell"
	Command = "command"
)

// ClientKind is what a protocol must know of a kind of client.
type ClientKind struct {
	Name string
	// TestedVersion is the default of client.version. It is empty for a client that needs no installing.
	TestedVersion string
	// Obeys names the files and folders in a workspace that the client obeys without being asked to read them.
	Obeys []string
}

var clientKinds []ClientKind

func init() { yamlfile.RegisterEnum("@clients", ClientKinds) }

// RegisterClient adds a value of client.kind. Package clients calls it when the program starts.
func RegisterClient(kind ClientKind) { clientKinds = append(clientKinds, kind) }

func registeredClients() []ClientKind {
	if clientKinds == nil {
		panic("no kind of client is registered: import package clients")
	}
	return clientKinds
}

// ClientKinds lists the values of client.kind.
func ClientKinds() (names []string) {
	for _, kind := range registeredClients() {
		names = append(names, kind.Name)
	}
	return names
}

// ObeyedNames lists the files and folders in a workspace that some client, or the Git that it runs, obeys unasked.
func ObeyedNames() []string {
	names := []string{".git"}
	for _, kind := range registeredClients() {
		names = append(names, kind.Obeys...)
	}
	return names
}

// Installed says whether the client's program is installed in the image.
func (c Client) Installed() bool { return c.testedVersion() != "" }

func (c Client) testedVersion() string {
	for _, kind := range registeredClients() {
		if kind.Name == c.Kind {
			return kind.TestedVersion
		}
	}
	return ""
}

// What becomes of an event in a client's stream that belljar does not know.
const (
	NoteUnknownEvents   = "note"
	RejectUnknownEvents = "reject"
)

// Client is the program that the subject runs in.
type Client struct {
	// Kind chooses the client. Default: `shell`.
	Kind string `json:"kind" enum:"@clients" guess:"client.name,client.type"`
	// Version is an exact version, or `latest`. Default: the tested one.
	Version string `json:"version,omitempty"`
	// Latest says that the protocol asks for the latest version. Version is then the one that it was frozen with.
	Latest bool `json:"latest,omitempty" key:"locked"`
	// Stock says that the client offers whatever it offers by itself. Tools then lists what that was when the arm was frozen.
	Stock bool `json:"stock,omitempty" key:"locked"`
	// Tools names the tools that the model is offered. `stock` means all that the client has offline.
	Tools []string `json:"tools,omitzero" key:"one" guess:"allowed_tools"` // Nil leaves them to the kind, and empty is none.
	// Args are further arguments for the client.
	Args []string `json:"args,omitempty"`
	// Command is your own program, and implies kind `command`.
	Command []string `json:"command,omitempty"`
	// ExtraTools either refuses a request that offers an unlisted tool, or removes the tool. Default: `refuse`.
	ExtraTools string `json:"extra_tools,omitempty" enum:"refuse,remove"`
	// UnknownEvents either notes an event that belljar does not know in the client's output, or rejects the trial. Default: `note`.
	//
	// It is empty for a command, which has no stream of events.
	UnknownEvents string `json:"unknown_events,omitempty" enum:"note,reject"`
	// AllowEvents accepts events that have these fields and values, such as `{type: heartbeat}`.
	AllowEvents []json.RawMessage `json:"allow_events,omitempty"`
	// FromVersion1 says that a lock of version 1 holds the client, and so pins the first release's supervisor and shell agent.
	// It is stored, because the lock that is made for a study's scorer keeps the study's supervisor.
	FromVersion1 bool `json:"from_version1,omitempty" key:"locked"`
}

// The words that stand for a version and a list of tools which are found when the protocol is frozen.
const (
	latestVersion = "latest"
	stockTools    = "stock"
)

// readPlaceholders turns those words into Latest and Stock.
func (c *Client) readPlaceholders() {
	c.Latest = c.Version == latestVersion && c.Installed()
	if slices.Equal(c.Tools, []string{stockTools}) {
		c.Tools, c.Stock = nil, c.Installed() // Any other client has only its default tools.
	}
}

// withoutStock gives the client with its kind's default tools in place of the stock ones, which are pinned only for subjects.
func (c *Client) withoutStock() *Client {
	if !c.Stock {
		return c
	}
	plain := *c
	plain.Stock, plain.Tools = false, nil
	return &plain
}

// giveArmsStockClients gives each arm a client of its own, since the stock tools depend on the arm's model and treatments.
func (p *Protocol) giveArmsStockClients() {
	for _, arm := range p.Arms.All() {
		if arm.Client == nil && p.Client.Stock && !arm.Solution {
			arm.Client = new(p.Client)
		}
	}
}

// PinClients puts a version in place of each `latest`. It keeps that of an earlier lock, which may be nil, and otherwise asks find.
// It also keeps that lock's stock tools for each arm in which nothing that they depend on has changed.
func (p *Protocol) PinClients(earlier *Lock, find func(kind string) (string, error)) error {
	earlier = cmp.Or(earlier, &Lock{})
	versions := map[string]string{}
	yamlfile.Walk(&earlier.Protocol, func(_ yamlfile.Place, value any) bool {
		if c, ok := value.(*Client); ok && c.Latest {
			versions[c.Kind] = c.Version
		}
		return true
	})
	var faults []fault.Fault
	yamlfile.Walk(p, func(at yamlfile.Place, value any) bool {
		c, ok := value.(*Client)
		if !ok || !c.Latest {
			return true
		}
		if _, asked := versions[c.Kind]; !asked {
			var err error
			if versions[c.Kind], err = find(c.Kind); err != nil {
				faults = append(faults, p.Fault(at.Key+".version", "%v: check the network, or write an exact version such as %s",
					err, c.testedVersion()))
			}
		}
		c.Version = versions[c.Kind]
		return true
	})
	for name, arm := range p.Arms.All() {
		old := earlier.Protocol.Arms.Get(name)
		if arm.Client != nil && arm.Client.Stock && old != nil && old.Client != nil && old.Client.Stock &&
			p.toolInputs(arm) == earlier.Protocol.toolInputs(old) {
			arm.Client.Tools = old.Client.Tools
		}
	}
	return fault.Join(faults)
}

// toolInputs is a hash of all that an arm's stock tools depend on.
func (p *Protocol) toolInputs(arm *Arm) string {
	s := p.setup(&Task{}, arm)
	return digestOf([]any{s.Client.withoutStock(), cmp.Or(s.Model, &Model{}).Name, s.Treatments, s.Env, s.Files, s.image})
}

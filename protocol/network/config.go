package network

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/belljar/belljar/protocol/fault"
	"github.com/belljar/belljar/protocol/units"
)

// Config names the hosts that containers can fetch from.
type Config struct {
	// Record lists hosts whose responses are recorded once, for checks and solutions.
	Record Hosts `json:"record,omitempty" key:"one"`
	// Open lists recorded hosts that subjects may use too.
	Open Hosts `json:"open,omitempty" key:"one"`
	// Allow lists hosts that subjects reach live.
	Allow Hosts `json:"allow,omitempty" key:"one"`
	// Mirrors maps a host to a URL that belljar asks in its place.
	Mirrors map[string]string `json:"mirrors,omitempty"`

	// MaxSize limits one trial's live traffic.
	//
	// It and MaxRequests also hold for each run of a solution or a check at freeze.
	MaxSize units.Size `json:"max_size" min:"1" default:"4GiB"`
	// MaxRequests limits one trial's requests.
	MaxRequests int `json:"max_requests" min:"1" default:"10000"`
	// MaxRate limits the requests per second of a whole run.
	MaxRate int `json:"max_rate" min:"1" default:"50"`
}

// Validate reports the section's faults, and puts its hosts into one spelling. models are the URLs of the protocol's models.
func (c *Config) Validate(report *fault.Report, models []string) {
	if len(c.Record) == 0 && len(c.Allow) == 0 {
		report.Add("network", "names no host: list some under record or allow, or remove it")
	}
	for _, list := range []struct {
		key   string
		hosts Hosts
	}{{"network.record", c.Record}, {"network.open", c.Open}, {"network.allow", c.Allow}} {
		for i, host := range list.hosts {
			list.hosts[i] = normalize(host)
			key := fmt.Sprint(list.key, ".", i)
			if err := checkHost(list.hosts[i]); err != nil {
				report.Add(key, "%q %v", fault.Brief(host), err)
			} else if IsProvider(urlOf(list.hosts[i]), models) {
				report.Add(key, "%s is a model provider, which only the gateway may reach: remove it", host)
			}
		}
	}
	for i, host := range c.Open {
		if !c.Record.Match(urlOf(host)) {
			report.Add(fmt.Sprint("network.open.", i), "%s is not recorded: add it to network.record", host)
		}
	}
	mirrors := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(c.Mirrors)) {
		key, host := fault.Key("network.mirrors", name), normalize(name)
		base, err := url.Parse(c.Mirrors[name])
		switch {
		case checkHost(host) != nil || strings.HasPrefix(host, "*"):
			report.Add(key, "is not one host: write a name such as pypi.org")
		case mirrors[host] != "":
			report.Add(key, "has two mirrors: keep one")
		case err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Hostname() == "":
			report.Add(key, "is not a server's address: write one that starts with https:// or http://")
		case base.User != nil || base.RawQuery != "" || base.Fragment != "":
			report.Add(key, "has a password or a query, which the lock would publish: remove that")
		case IsProvider(base, models):
			report.Add(key, "is a model provider, which only the gateway may reach: remove it")
		case !c.Record.Match(urlOf(host)) && !c.Allow.Match(urlOf(host)):
			report.Warn(key, "is never asked, since neither network.record nor network.allow names %s", host)
		}
		mirrors[host] = strings.TrimRight(c.Mirrors[name], "/")
	}
	if len(mirrors) > 0 {
		c.Mirrors = mirrors
	}
}

package traces

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/belljar/belljar/internal/filename"
)

// File is one entry that came out of a container. Its path is only ever a name, never a place on the host.
// Path and Target hold the container's bytes, which need not be UTF-8.
type File struct {
	Path    string `json:"path"` // absolute in the container
	Kind    string `json:"kind"` // file, dir, link, other or deleted
	Mode    uint32 `json:"mode,omitempty"`
	Size    int64  `json:"size,omitempty"`
	Target  string `json:"target,omitempty"`
	Data    *Ref   `json:"data,omitempty"`
	Before  *Ref   `json:"before,omitempty"`  // what the file held at the start
	Omitted string `json:"omitted,omitempty"` // why the contents were not kept
	// ModifiedNS is when a collected file was last changed, since 1970, by the container's word.
	ModifiedNS int64 `json:"modified_ns,omitempty"`
	// NameLost says that the record has U+FFFD in place of bytes of Path or Target, as the first release wrote it.
	NameLost bool `json:"-"`
}

// fileFields is a File without its JSON methods.
type fileFields File

// storedFile is a File as JSON. Escaped says that its path and target are written as filename.Escape does.
type storedFile struct {
	fileFields
	Escaped bool `json:"escaped,omitempty"`
}

// MarshalJSON keeps the bytes of names that are not UTF-8.
func (f File) MarshalJSON() ([]byte, error) {
	escaped := filename.Escape(&f.Path, &f.Target)
	return marshalCompact(storedFile{fileFields(f), escaped})
}

// UnmarshalJSON undoes MarshalJSON.
func (f *File) UnmarshalJSON(data []byte) error {
	var stored storedFile
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	*f = File(stored.fileFields)
	if stored.Escaped {
		filename.Unescape(&f.Path, &f.Target)
	}
	// The encoder writes a real U+FFFD as itself, and uses the escape only for a byte that it replaces.
	f.NameLost = bytes.Contains(data, []byte(`\ufffd`)) && strings.Contains(f.Path+f.Target, "\ufffd")
	return nil
}

// Files lists what was collected after a session.
type Files struct {
	// Set is "workspace" (changes since the trial's start), "answer", "artifacts", "state" or "review".
	Set        string `json:"set"`
	Files      []File `json:"files"`
	Incomplete string `json:"incomplete,omitempty"` // why the list may lack entries
	// Unkept is set if the entries and contents that are not kept were searched for canaries.
	Unkept *CanarySearch `json:"unkept,omitempty"`
	// Context is set for a workspace that came with the image. It holds the tests, documents and manifests that were there at the start,
	// by their paths within the workspace, as far as the audit reads them.
	Context []File `json:"context,omitempty"`
}

func (Files) RecordType() string { return "files" }

// Whole says whether every entry is listed, and every file's contents are kept.
func (f Files) Whole() bool {
	return f.Incomplete == "" && !slices.ContainsFunc(f.Files, func(file File) bool { return file.Omitted != "" })
}

// CanarySearch is the result of searching files that the run does not keep. It names each canary by its SHA-256.
type CanarySearch struct {
	Canaries   []string      `json:"canaries"` // those that were looked for
	Found      []FoundCanary `json:"found,omitempty"`
	Incomplete string        `json:"incomplete,omitempty"` // why not everything was searched
}

// FoundCanary is the first place where a CanarySearch met a canary.
type FoundCanary struct {
	Canary   string `json:"canary"`
	Path     string `json:"path"`               // as filename.Text writes it
	InName   bool   `json:"in_name,omitempty"`  // it is in the file's name or the link's target
	Encoding string `json:"encoding,omitempty"` // hex or base64
}

package spill

import (
	"encoding/json"
	"fmt"
)

// List is a list whose earlier items may be on disk. JSON must give each item back unchanged. A nil List is empty.
type List[T any] struct {
	kept   []JSON // each is a list of items
	latest []T
	length int
}

// Add appends an item, which stays in memory until MoveTo is called.
func (l *List[T]) Add(item T) { l.latest, l.length = append(l.latest, item), l.length+1 }

// MoveTo hands the items that are in memory to a store.
func (l *List[T]) MoveTo(store *Store) error {
	items, err := marshal(l.latest)
	if err == nil {
		l.kept, l.latest = append(l.kept, store.KeepJSON(JSONOf(items))), nil
	}
	return err
}

// Len is the number of items. It reads nothing.
func (l *List[T]) Len() int {
	if l == nil {
		return 0
	}
	return l.length
}

// All gives the items, which callers must not change. It may read them from disk each time.
func (l *List[T]) All() []T {
	if l == nil {
		return nil
	} else if l.kept == nil {
		return l.latest
	}
	all := make([]T, 0, l.length)
	for _, part := range l.kept {
		var items []T
		if err := json.Unmarshal(part.Bytes(), &items); err != nil {
			panic(fmt.Errorf("a list cannot be read back from the temporary folder: %w", err)) // See place.read.
		}
		all = append(all, items...)
	}
	return append(all, l.latest...)
}

// MarshalJSON writes a list.
func (l *List[T]) MarshalJSON() ([]byte, error) { return marshal(l.All()) }

// UnmarshalJSON reads a list.
func (l *List[T]) UnmarshalJSON(data []byte) error {
	*l = List[T]{}
	err := json.Unmarshal(data, &l.latest)
	l.length = len(l.latest)
	return err
}

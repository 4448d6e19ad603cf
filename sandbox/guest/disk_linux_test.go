package guest

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFullFolderIsFoundAlthoughItsDiskHasGainedRoom(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "large"), make([]byte, 1<<20), 0o600))
	d := diskLimit{dir: dir, limit: 1 << 10, left: 1 << 10, free: 0, due: time.Now().Add(time.Hour)}
	assert.False(t, d.exceeded(false), "the disk gives no cause to count")
	d.free, d.due = 0, time.Time{}
	assert.True(t, d.exceeded(false))
}

package witness

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestTheShortcutResolvesAsTheWalkDoes(t *testing.T) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	for _, dir := range []string{"", "d", "d/d", "d/d/d", "d/d/d/d"} {
		dir = filepath.Join(top, dir)
		require.NoError(t, os.MkdirAll(dir, 0o755))
		require.NoError(t, os.WriteFile(dir+"/file", nil, 0o644))
		for name, target := range map[string]string{"up": "..", "far": top + "/d/d", "to-file": "d/../file", "broken": "no/such/name"} {
			require.NoError(t, os.Symlink(target, dir+"/"+name))
		}
		require.NoError(t, os.Symlink("loop", dir+"/loop"))
	}
	names := strings.Split("d d d d d d . ..  file absent up far to-file broken loop "+strings.Repeat("x", 300), " ")
	quick, slow := &resolver{root: "/"}, &resolver{root: "/", partByPart: true}
	random, shortcuts := rand.New(rand.NewPCG(1, 2)), 0
	for range 5000 {
		parts := make([]string, 1+random.IntN(6))
		for i := range parts {
			parts[i] = names[random.IntN(len(names))]
		}
		asked, follow := strings.Join(parts, "/"), random.IntN(2) == 0
		require.Equal(t, slow.resolve(1, top, asked, follow), quick.resolve(1, top, asked, follow), asked)
		if _, ok := quick.withoutLinks(top, asked); ok {
			shortcuts++
		}
	}
	require.Greater(t, shortcuts, 500)
}

func TestAHeldLinkFollowsItsDescriptor(t *testing.T) {
	c := &call{observer: &observer{tasks: newTasks(&Witness{root: os.Getpid()})}}
	defer c.tasks.close()
	var err error
	c.task, err = c.tasks.find(os.Getpid())
	require.NoError(t, err)
	const descriptor = 900
	for _, dir := range []string{"/proc", "/dev"} {
		opened, err := unix.Open(dir, unix.O_RDONLY, 0)
		require.NoError(t, err)
		require.NoError(t, unix.Dup3(opened, descriptor, 0))
		got, err := c.pathOf(descriptor)
		require.NoError(t, err)
		require.Equal(t, dir, got)
		require.NoError(t, unix.Close(opened))
		require.NoError(t, unix.Close(descriptor))
		_, err = c.pathOf(descriptor)
		require.ErrorIs(t, err, unix.ENOENT)
	}
}

func TestATaskIsKnownToBeGone(t *testing.T) {
	child := exec.Command("sleep", "60")
	require.NoError(t, child.Start())
	known := newTasks(&Witness{root: child.Process.Pid})
	defer known.close()
	found, err := known.find(child.Process.Pid)
	require.NoError(t, err)
	require.True(t, found.isAlive())
	require.NoError(t, child.Process.Kill())
	require.Error(t, child.Wait())
	require.False(t, found.isAlive())
}

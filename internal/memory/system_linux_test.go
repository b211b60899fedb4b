package memory

import (
	"testing"
	"testing/fstest"
)

func TestGroupRoom(t *testing.T) {
	const v1, v2 = "sys/fs/cgroup/memory/", "sys/fs/cgroup/"
	for name, c := range map[string]struct {
		files map[string]string
		want  int
	}{
		"no groups": {nil, unlimited},
		"version 2 without a limit": {map[string]string{
			"proc/self/cgroup": "0::/a\n", v2 + "a/memory.max": "max\n",
		}, unlimited},
		"version 2 in a container": {map[string]string{
			"proc/self/cgroup": "0::/\n",
			v2 + "memory.max":  "1000\n", v2 + "memory.stat": "anon 100\nfile 800\nshmem 10\n",
		}, 890},
		"version 2 with less room in a parent": {map[string]string{
			"proc/self/cgroup":    "0::/a/b\n",
			v2 + "a/b/memory.max": "1000\n", v2 + "a/b/memory.stat": "anon 100\n",
			v2 + "a/memory.high": "2000\n", v2 + "a/memory.stat": "anon 1700\n",
		}, 300},
		"version 1 without a limit": {map[string]string{
			"proc/self/cgroup": "4:memory:/\n", v1 + "memory.limit_in_bytes": "9223372036854771712\n",
		}, unlimited},
		"version 1 in a container": {map[string]string{
			"proc/self/cgroup":           "5:cpu,cpuacct:/docker/1\n4:memory:/docker/1\n0::/\n",
			v1 + "memory.limit_in_bytes": "1000\n", v1 + "memory.stat": "rss 1\ntotal_rss 250\ntotal_cache 700\n",
		}, 750},
	} {
		root := fstest.MapFS{}
		for path, text := range c.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		got := groupRoom(root)
		if got != c.want {
			t.Errorf("%s: got room for %d bytes, want %d", name, got, c.want)
		}
	}
}

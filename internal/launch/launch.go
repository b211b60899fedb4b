package launch

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
)

// A Site is a temporary folder with a copy of a program. mpirun is not for root,
// so root's ranks run as the user nobody, who is then given the folder.
type Site struct {
	// Folder is the ranks' working directory. The caller removes it.
	Folder  string
	program string
	prefix  []string
}

const nobody = 65534

// NewSite copies a program, and the files that it needs, to a new site.
func NewSite(program string, files ...string) (*Site, error) {
	folder, err := os.MkdirTemp("", "ranks")
	if err != nil {
		return nil, err
	}
	s := &Site{Folder: folder, program: "./" + filepath.Base(program)}
	for _, file := range append(files, program) {
		err = errors.Join(err, s.copy(file))
	}
	if os.Geteuid() == 0 {
		id := strconv.Itoa(nobody)
		s.prefix = []string{"setpriv", "--reuid", id, "--regid", id, "--clear-groups"}
		err = errors.Join(err, os.Chown(folder, nobody, nobody))
	}
	// mpirun listens on every interface, whatever it is told. Where we may, we give
	// it a network that has only the loopback.
	private := []string{"unshare", "--net", "sh", "-c", `ip link set lo up && exec "$@"`, "sh"}
	if exec.Command(private[0], append(private[1:], "true")...).Run() == nil {
		s.prefix = append(private, s.prefix...)
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(folder))
	}
	return s, nil
}

func (s *Site) copy(from string) error {
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(s.Folder, filepath.Base(from)), content, 0o755)
}

// Command returns the command that runs the program on so many ranks, each with
// one thread.
func (s *Site) Command(ctx context.Context, ranks int, args ...string) *exec.Cmd {
	n := strconv.Itoa(ranks)
	line := slices.Concat(s.prefix, []string{
		"mpirun", "-n", n, "--host", "localhost:" + n, "--bind-to", "none",
		"--mca", "plm", "isolated", "--mca", "oob_tcp_if_include", "lo",
		"--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "btl_vader_single_copy_mechanism", "none",
		"--mca", "mpi_yield_when_idle", "1", // there may be fewer free cores than ranks
		s.program,
	}, args)
	cmd := exec.CommandContext(ctx, line[0], line[1:]...)
	cmd.Dir, cmd.Env = s.Folder, append(os.Environ(), "GOMAXPROCS=1", "HOME="+s.Folder, "TMPDIR="+s.Folder)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // which it passes on
	return cmd
}

// Package testbed runs private MySQL, PostgreSQL and Kafka servers on loopback, for the
// tests, the demo and the benchmark. It installs what is not on the PATH, without
// touching the system, and is no part of the cdcd binary.
package testbed

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// Root is the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Home is where programs and data go: CDCD_SERVERS, or .servers in the checkout.
var Home = sync.OnceValue(func() string {
	home := os.Getenv("CDCD_SERVERS")
	if home == "" {
		home = filepath.Join(Root(), ".servers")
		// PostgreSQL does not run as root, and another user may not get as far as the checkout.
		for dir := Root(); os.Getuid() == 0 && dir != "/"; dir = filepath.Dir(dir) {
			if info, err := os.Stat(dir); err != nil || info.Mode()&0o001 == 0 {
				home = "/var/tmp/cdcd-servers"
			}
		}
	}
	_ = os.MkdirAll(home, 0o755) // its first use reports the fault
	return home
})

// Run runs a command, and returns its output.
func Run(command *exec.Cmd) (string, error) {
	out, err := command.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", command, err, out[max(0, len(out)-3000):])
	}
	return string(out), nil
}

// Once returns a folder of Home, which fill has prepared in this or an earlier run.
func Once(name string, fill func(dir string) error) (string, error) {
	dir := filepath.Join(Home(), name)
	lock, err := os.Create(dir + ".lock")
	if err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	if _, err := os.Stat(dir + ".done"); err == nil {
		return dir, nil
	}
	fmt.Fprintf(os.Stderr, "preparing %s\n", dir)
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	} else if err := fill(dir); err != nil {
		return "", err
	}
	return dir, os.WriteFile(dir+".done", nil, 0o644)
}

func onPath(name string) string {
	path, err := exec.LookPath(name)
	if err != nil {
		path, _ = exec.LookPath("/usr/sbin/" + name)
	}
	return path
}

// Conda installs a package of conda-forge, and returns the path of one of its programs.
func Conda(pkg, program string) (string, error) {
	if onPath("micromamba") == "" {
		return "", fmt.Errorf("%s is installed with micromamba, which is not on the PATH", pkg)
	}
	dir, err := Once(strings.ReplaceAll(pkg, "=", "-"), func(dir string) error {
		_, err := Run(exec.Command("micromamba", "create", "-yq", "-p", dir, "-c", "conda-forge", pkg))
		return err
	})
	return filepath.Join(dir, "bin", program), err
}

// Program is an executable, with the environment that it needs.
type Program struct {
	Path string
	Env  []string
}

// Command prepares to run the program.
func (p Program) Command(args ...string) *exec.Cmd {
	command := exec.Command(p.Path, args...)
	command.Env = append(os.Environ(), p.Env...)
	return command
}

// Beside returns another program of the same folder.
func (p Program) Beside(name string) Program {
	return Program{filepath.Join(filepath.Dir(p.Path), name), p.Env}
}

var toInstall = regexp.MustCompile(`(?m)^Inst (\S+)`)

// Debian returns a program that a pattern such as /usr/sbin/mariadbd finds. Unless the
// system has it, the packages and what they need are unpacked into Home, which any user may do.
func Debian(pattern string, packages ...string) (Program, error) {
	if found, _ := filepath.Glob(pattern); found != nil {
		return Program{Path: found[len(found)-1]}, nil
	} else if onPath("apt-get") == "" {
		return Program{}, fmt.Errorf("%s is not installed; install it, or micromamba", packages[0])
	}
	dir, err := Once("debian-"+packages[0], func(dir string) error { return unpack(dir, packages) })
	found, _ := filepath.Glob(filepath.Join(dir, pattern))
	if err != nil || found == nil {
		return Program{}, fmt.Errorf("%s: %s was not installed: %w", packages[0], pattern, err)
	}
	libraries, _ := filepath.Glob(filepath.Join(dir, "*", "lib", "*-linux-gnu"))
	more, _ := filepath.Glob(filepath.Join(dir, "lib", "*-linux-gnu"))
	nested, _ := filepath.Glob(filepath.Join(dir, "usr", "lib", "*-linux-gnu", "pulseaudio"))
	modules, _ := filepath.Glob(filepath.Join(dir, "usr", "lib", "*-linux-gnu", "perl5", "*"))
	return Program{found[0], []string{"LD_LIBRARY_PATH=" + strings.Join(slices.Concat(libraries, more, nested), ":"),
		"PERL5LIB=" + strings.Join(append(modules, filepath.Join(dir, "usr/share/perl5")), ":"),
		"PATH=" + filepath.Join(dir, "usr/bin") + ":" + filepath.Join(dir, "usr/sbin") + ":" + os.Getenv("PATH")}}, nil
}

func unpack(dir string, packages []string) error {
	lists, err := Once("debian-lists", func(lists string) error {
		if err := os.MkdirAll(filepath.Join(lists, "partial"), 0o755); err != nil {
			return err
		}
		_, err := Run(apt(lists, "update"))
		return err
	})
	if err != nil {
		return err
	}
	plan, err := Run(apt(lists, append([]string{"install", "--simulate", "--reinstall", "--no-install-recommends"}, packages...)...))
	if err != nil {
		return err
	}
	download := apt(lists, "download")
	for _, match := range toInstall.FindAllStringSubmatch(plan, -1) {
		download.Args = append(download.Args, match[1])
	}
	download.Dir = dir
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	} else if _, err := Run(download); err != nil {
		return err
	}
	archives, _ := filepath.Glob(filepath.Join(dir, "*.deb"))
	for _, archive := range archives {
		if _, err := Run(exec.Command("dpkg-deb", "--extract", archive, dir)); err != nil {
			return err
		}
		_ = os.Remove(archive)
	}
	return nil
}

func apt(lists string, args ...string) *exec.Cmd {
	return exec.Command("apt-get", append([]string{"-q", "-o", "Dir::State::Lists=" + lists, "-o", "Dir::Cache=" + lists,
		"-o", "Debug::NoLocking=1"}, args...)...)
}

// Build compiles cdcd into a folder, with any further flags for go build.
func Build(dir string, flags ...string) (string, error) {
	binary := filepath.Join(dir, "cdcd")
	command := exec.Command("go", append(append([]string{"build", "-o", binary}, flags...), "./cmd/cdcd")...)
	command.Dir = Root()
	_, err := Run(command)
	return binary, err
}

// Buffer collects a process's output while it runs.
type Buffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

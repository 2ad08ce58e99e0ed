//go:build full

package e2e

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"cdcd/internal/testbed"
)

// These tests need more than the two databases, or more time. make test-full runs them.

func TestFullApacheKafka(t *testing.T) {
	t.Parallel()
	kafka := must(testbed.StartKafka(0))
	t.Cleanup(kafka.Remove)
	for name, test := range map[string]func(*testing.T, ...string){"outages": outages, "replay": replay, "rebalance": rebalance} {
		t.Run(name, func(t *testing.T) { test(t, kafka.Address()) })
	}
	t.Run("broker killed under load", func(t *testing.T) {
		b := newBed(t).withKafka(2, kafka.Address())
		b.bank()
		b.config["tables"] = []any{"app.t", object{"name": "app.t", "mode": "append", "into": "app.log"}}
		daemon := b.start("run")
		b.await("SELECT count(*) FROM cdcd.tables WHERE state = 'live'", "2")
		updates := 0
		stop := b.writes(func(n int) []string { updates += 2; return transfer(n) })
		b.await("SELECT count(*) > 400 FROM app.log", "t")
		kafka.Crash()
		require.NoError(t, kafka.Start())
		b.await("SELECT count(*) > "+b.query("SELECT count(*) FROM app.log")+" FROM app.log", "t")
		stop()
		b.nextDay()
		b.awaitLive()
		b.judge(false)
		b.expect("SELECT count(*) FROM app.log WHERE op = 'update'", strconv.Itoa(updates))
		b.stop(daemon)
	})
}

func TestFullOnlineSchemaChange(t *testing.T) {
	t.Parallel()
	tool := must(testbed.Debian("/usr/bin/pt-online-schema-change", "percona-toolkit"))
	b := bedOn(t, ownSource(t), warehouse)
	b.exec("CREATE TABLE t (id INT PRIMARY KEY, n INT)", "CREATE TABLE child (id INT PRIMARY KEY, t INT, FOREIGN KEY (t) REFERENCES t (id) ON DELETE CASCADE)")
	b.fill("t", 20_000, "i, 0")
	b.fill("child", 100, "i, 15000 + i")
	b.once()
	b.nextDay()
	// The tool's own commits carry the real time, so that is the day of the change.
	b.setDay(time.Now().In(b.zone).Format(time.DateOnly))
	require.NoError(t, b.source.SetClock(time.Now())) // cdcd would not believe a later hour of today
	daemon := b.start("run")
	stop := b.writes(func(n int) []string { return []string{fmt.Sprint("UPDATE t SET n = n + 1 WHERE id = ", 1+n*7919%5000)} })
	must(testbed.Run(tool.Command("--execute", "--no-version-check", "--recursion-method=none", "--chunk-size=500", "--alter-foreign-keys-method=rebuild_constraints",
		"--alter", "ADD COLUMN tier INT NOT NULL DEFAULT 3, MODIFY n BIGINT", fmt.Sprintf("h=127.0.0.1,P=%d,u=root,D=app,t=t", b.source.Port))))
	stop()
	b.exec("DELETE FROM t WHERE id = 15001")
	b.stop(daemon)
	b.once()
	b.judge(false)
	b.expect("SELECT string_agg(source_table, ' ' ORDER BY source_table) FROM cdcd.tables", "app.child app.t")
	b.expect("SELECT count(*) FROM app.t_his WHERE id > 5000", "15000") // rows that did not change got no version
}

func TestFullPgBouncer(t *testing.T) {
	t.Parallel()
	program := must(testbed.Debian("/usr/sbin/pgbouncer", "pgbouncer"))
	b := newBed(t)
	pooler := must(testbed.NewServer(true))
	t.Cleanup(pooler.Remove)
	for name, text := range map[string]string{"users": `"cdcd" ""`, "ini": fmt.Sprintf(
		"[databases]\n* = host=127.0.0.1 port=%d\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = %d\nunix_socket_dir =\n"+
			"auth_type = trust\nauth_file = users\npool_mode = transaction\nserver_round_robin = 1\nserver_reset_query_always = 1\n", b.pg.Port, pooler.Port)} {
		require.NoError(t, os.WriteFile(filepath.Join(pooler.Dir, name), []byte(text), 0o644))
	}
	pooled := strings.Replace(b.sink, b.pg.Address(), pooler.Address(), 1)
	require.NoError(t, pooler.Launch(func() *exec.Cmd { return pooler.Unprivileged(program.Command("ini")) },
		func() error { _, err := testbed.Query(pooled, "SELECT"); return err }))
	b.config["sink"] = object{"url": pooled}
	b.play(readCase("schema/harmless.sql"), "daily")
	b.start("run")
	b.exec("UPDATE t SET s = 3 WHERE id = 1")
	b.await("SELECT s FROM app.t_current WHERE id = 1", "3")
	b.awaitLog(b.start("run"), "waiting as a standby")
	b.ok("verify")
	b.ok("rewind", "--yes", "--to", b.date(0))
	b.nextDay()
	b.awaitLive()
	b.judge(false)
	b.ok("import", "app.t", b.write("2020-01-01.csv", "id\n1\n"))
	b.ok("status")
}

var screenshot = flag.String("screenshot", "", "where to keep the picture of the status page")

func TestFullStatusPageInABrowser(t *testing.T) {
	t.Parallel()
	browser := must(testbed.Debian("/usr/lib/chromium/chromium", "chromium"))
	b := newBed(t)
	address := b.served()
	look := func(args ...string) string {
		args = append(args, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
			"--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir="+t.TempDir(), address)
		if os.Geteuid() == 0 {
			args = append(args, "--no-sandbox")
		}
		return string(must(browser.Command(args...).Output()))
	}
	dom := look("--dump-dom")
	require.Equal(t, 2, strings.Count(dom, `<section class="table">`))
	require.Contains(t, dom, "<title>2020-03-01: 1 opened, 1 closed</title>")
	require.Contains(t, dom, "app.&lt;img src=x onerror=alert(1)&gt;")
	require.NotRegexp(t, "<img|<script|private", dom)
	picture := filepath.Join(t.TempDir(), "page.png")
	if *screenshot != "" {
		picture = *screenshot
	}
	look("--screenshot=" + picture)
	require.Greater(t, must(os.Stat(picture)).Size(), int64(5000))
}

// Installed away from the checkout, from a clone and from the package built there, cdcd does its main job.
func TestFullInstalled(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	script := exec.Command("sh", "-ec", `git clone -q "file://$0" clone; cd clone; GOBIN=$PWD/../gobin go install ./cmd/cdcd
		make dist TARGETS=linux-$(go env GOARCH); dpkg-deb --extract dist/*.deb ../root; cd ..; rm -rf clone`, testbed.Root())
	script.Dir = dir
	must(testbed.Run(script))
	unit := string(must(os.ReadFile(filepath.Join(dir, "root/lib/systemd/system/cdcd.service"))))
	require.Contains(t, unit, "ExecStart=/usr/bin/cdcd run")
	for _, installed := range []string{"gobin/cdcd", "root/usr/bin/cdcd"} {
		b := newBed(t)
		b.binary = filepath.Join(dir, installed)
		b.play(readCase("zipper/user-mobile.sql"), "backlog")
		b.judge(false)
	}
}

// peakMiB follows a process to its end. The figure that wait gives would include the memory of the test that started it.
func peakMiB(p *testbed.Process) (peak int) {
	for ; p.Running(); time.Sleep(5 * time.Millisecond) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
		if _, rest, ok := strings.Cut(string(status), "VmHWM:"); ok {
			peak = must(strconv.Atoi(strings.Fields(rest)[0])) >> 10
		}
	}
	return peak
}

func TestFullLargerThanMemory(t *testing.T) {
	t.Parallel()
	for _, route := range []string{"direct", "kafka"} {
		t.Run(route, func(t *testing.T) {
			b := bedOn(t, ownSource(t, "--innodb-buffer-pool-size=1G", "--loose-innodb-redo-log-capacity=1G"), warehouse)
			rows := 5_000_000
			if route == "kafka" {
				rows = 1_000_000 // the embedded broker keeps it all in memory
				b.withKafka(1)
			}
			within512MiB := func() {
				process := b.start("run", "--once")
				peak := peakMiB(process)
				require.Zero(t, process.ProcessState.ExitCode())
				require.Positive(t, peak)
				require.Less(t, peak, 512)
				t.Logf("peak: %d MiB", peak)
			}
			b.exec("CREATE TABLE t (id INT PRIMARY KEY, pad VARCHAR(100))", "CREATE TABLE big (id INT PRIMARY KEY, body LONGBLOB, n INT)",
				"INSERT INTO big VALUES (1, REPEAT(RANDOM_BYTES(1024), 65536), 0)")
			within512MiB()
			b.nextDay()
			b.exec("UPDATE big SET n = 1", "UPDATE big SET n = 2")
			within512MiB()
			b.fill("t", rows, "i, REPEAT('p', 100)")
			within512MiB()
			b.expect("SELECT count(*), (SELECT sum(length(body) + n) FROM app.big_his) FROM app.t_current", fmt.Sprint(rows, "|", 2*64<<20+2))
		})
	}
}

// A connection that goes silent, without closing, must not be taken for a quiet server.
func TestFullStalledConnections(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	b.bank()
	source, sink := b.proxied()
	b.start("run")
	b.awaitLive()
	for _, proxy := range []*testbed.Proxy{source, sink} {
		stop := b.writes(transfer)
		proxy.StallWithin(20_000)
		b.eventually("a connection stalls", func() bool { return proxy.Faults() > 0 })
		stop()
		b.exec("UPDATE t SET n = n + 1")
		b.await("SELECT sum(n) FROM app.t_current", *must(b.session.Query("SELECT sum(n) FROM t"))[0][0])
	}
	b.judge(false)
}

func TestFullCasesStepwise(t *testing.T) { playCases(t, "stepwise") }

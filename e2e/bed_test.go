package e2e

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"cdcd/internal/testbed"
)

type object = map[string]any

// bed is one pipeline: database app on a source, an empty warehouse database, and a calendar.
type bed struct {
	*testing.T
	source  *testbed.MySQL
	session *testbed.Session
	pg      *testbed.Postgres
	binary  string
	name    string
	sink    string
	dir     string
	config  object
	zone    *time.Location
	today   time.Time
	// sourceName is that of the source under "sources:", and others holds a bed for each further one.
	sourceName string
	others     []*bed
	// days holds the real tables at the end of each day so far.
	days []day
	// unjudged names, with spaces between, the tables of which no real snapshots are kept.
	unjudged string
	// log holds all that the commands have written to standard error.
	log strings.Builder
	// misses and mispredicts are set by a test that hides writes from the binlog, and by one whose DDL
	// does what cdcd cannot foresee. In any other, an alarm of that kind is a false one.
	misses, mispredicts bool
}

var beds atomic.Int64

var patience = flag.Duration("patience", 90*time.Second, "how long a test waits for a state")

func newBed(t *testing.T) *bed { return bedOn(t, sharedSource(t), warehouse) }

// bothRoutes runs a test without Kafka and with it. One that kills a daemon takes one
// partition, since the embedded broker never drops a group member that dies while it joins.
func bothRoutes(t *testing.T, partitions int, test func(b *bed)) {
	t.Run("direct", func(t *testing.T) { test(newBed(t)) })
	t.Run("kafka", func(t *testing.T) { test(newBed(t).withKafka(partitions)) })
}

func bedOn(t *testing.T, source *testbed.MySQL, pg *testbed.Postgres) *bed {
	b := &bed{T: t, source: source, pg: pg, binary: binary, name: fmt.Sprintf("dw%d_%d", os.Getpid(), beds.Add(1)), dir: t.TempDir(), zone: must(time.LoadLocation("Asia/Shanghai"))}
	b.sink = must(pg.Database(b.name))
	b.config = object{"source": object{"url": source.URL()}, "sink": object{"url": b.sink}, "timezone": b.zone.String(), "tables": []any{"app.*"}}
	b.open("2020-02-27")
	t.Cleanup(func() {
		_ = pg.Admin("DROP DATABASE " + b.name + " WITH (FORCE)")
		if t.Failed() {
			text := b.log.String()
			t.Logf("cdcd wrote:\n%s", text[max(0, len(text)-4000):])
		}
	})
	return b
}

// open gives the source its first day, and an empty database.
func (b *bed) open(date string) {
	b.setDay(date)
	b.session = must(b.source.Session())
	b.Cleanup(func() { b.session.Close() })
	b.exec("DROP DATABASE IF EXISTS app", "CREATE DATABASE app CHARACTER SET utf8mb4", "USE app")
}

// addWest calls the first source east, and returns a bed for a second of the pipeline. That only writes and judges.
func (b *bed) addWest(source *testbed.MySQL) *bed {
	b.sourceName, b.config["sources"] = "east", object{"east": b.config["source"], "west": object{"url": source.URL()}}
	delete(b.config, "source")
	other := &bed{T: b.T, source: source, sourceName: "west", sink: b.sink, config: b.config, zone: b.zone}
	other.open(b.date(0))
	b.others = append(b.others, other)
	return other
}

// all returns a bed for each source.
func (b *bed) all() []*bed { return append([]*bed{b}, b.others...) }

// setDay moves the clock to just after midnight or just before the next, in turn, so that a wrong zone shows.
func (b *bed) setDay(date string) {
	b.today = must(time.ParseInLocation(time.DateOnly, date, b.zone))
	require.NoError(b, b.source.SetClock(b.today.Add(time.Minute+time.Duration(b.today.YearDay()%2)*(23*time.Hour+50*time.Minute))))
}

func (b *bed) date(offset int) string { return b.today.AddDate(0, 0, offset).Format(time.DateOnly) }

// nextDay keeps the real tables as the day ends, and begins the next.
func (b *bed) nextDay() {
	b.days = append(b.days, b.snapshot())
	b.setDay(b.date(1))
	for _, other := range b.others {
		other.nextDay()
	}
}

func (b *bed) exec(statements ...string) {
	b.Helper()
	require.NoError(b, b.session.Exec(statements...))
}

// reconnect opens the session again, after the source has restarted or been replaced.
func (b *bed) reconnect() {
	b.session.Close()
	b.session = must(b.source.Session())
	b.exec("USE app")
}

// fill inserts rows 1 to n, given as expressions of i.
func (b *bed) fill(table string, n int, values string) {
	b.Helper()
	digits, tables, sum := "(SELECT 0 d"+strings.Repeat(" UNION ALL SELECT %d", 9)+")", "", "1"
	for scale := 1; scale < max(n, 2); scale *= 10 {
		tables += fmt.Sprintf(", "+digits+" d%d", 1, 2, 3, 4, 5, 6, 7, 8, 9, scale)
		sum += fmt.Sprintf(" + d%d.d * %[1]d", scale)
	}
	b.exec(fmt.Sprintf("INSERT INTO %s SELECT %s FROM (SELECT %s AS i FROM %s) numbers WHERE i <= %d ORDER BY i", table, values, sum, tables[2:], n))
}

// query returns the warehouse's answer, with | between values and ; between rows.
func (b *bed) query(sql string) string {
	b.Helper()
	text, err := b.try(sql)
	require.NoError(b, err, sql)
	return text
}

func (b *bed) try(sql string) (string, error) {
	rows, err := testbed.Query(b.sink, sql)
	return joined(rows), err
}

func joined(rows testbed.Rows) string {
	var lines []string
	for _, row := range rows.Strings() {
		lines = append(lines, strings.Join(row, "|"))
	}
	return strings.Join(lines, "; ")
}

func (b *bed) expect(sql, want string) {
	b.Helper()
	require.Equal(b, want, b.query(sql), sql)
}

// refuses expects an error from the warehouse.
func (b *bed) refuses(sql, says string) {
	b.Helper()
	_, err := b.try(sql)
	require.ErrorContains(b, err, says, sql)
}

// client opens a session in the warehouse, and returns its query.
func (b *bed) client() func(sql string) string {
	conn := must(pgconn.Connect(context.Background(), b.sink))
	b.Cleanup(func() { _ = conn.Close(context.Background()) })
	return func(sql string) string { return joined(must(testbed.QueryOn(conn, sql))) }
}

// await waits until a query gives an answer.
func (b *bed) await(sql, want string) {
	b.Helper()
	var got string
	var err error
	for deadline := time.Now().Add(*patience); time.Now().Before(deadline); time.Sleep(30 * time.Millisecond) {
		if got, err = b.try(sql); got == want && err == nil {
			return
		}
	}
	b.Fatalf("%s\nstill gives %q (%v), not %q", sql, got, err, want)
}

func (b *bed) eventually(what string, condition func() bool) {
	b.Helper()
	for deadline := time.Now().Add(*patience); !condition(); time.Sleep(20 * time.Millisecond) {
		require.True(b, time.Now().Before(deadline), "still waiting until %s", what)
	}
}

func (b *bed) awaitLive() {
	b.Helper()
	b.await("SELECT bool_and(state IN ('live', 'dropped') AND complete_through = '"+b.date(-1)+"') FROM cdcd.tables", "t")
}

// withKafka sends the pipeline through a broker, by default the embedded one.
func (b *bed) withKafka(partitions int, address ...string) *bed {
	b.config["kafka"] = object{"brokers": append(address, broker.ListenAddrs()...)[:1], "topic": b.name, "partitions": partitions}
	if address == nil {
		b.Cleanup(func() { _ = broker.DeleteTopic(b.name) })
	}
	return b
}

func (b *bed) write(name, text string) string {
	path := filepath.Join(b.dir, name)
	require.NoError(b, os.WriteFile(path+".new", []byte(text), 0o600))
	require.NoError(b, os.Rename(path+".new", path))
	return path
}

func (b *bed) command(ctx context.Context, args ...string) *exec.Cmd {
	if b.config != nil {
		b.write("cdcd.yaml", string(must(json.MarshalIndent(b.config, "", " "))))
	}
	command := exec.CommandContext(ctx, b.binary, args...)
	// A zone of its own shows any use of the daemon's clock.
	command.Dir, command.Env = b.dir, append(os.Environ(), "TZ=America/New_York", "GORACE=halt_on_error=1")
	return command
}

type outcome struct {
	code     int
	out, err string
}

func (b *bed) cdcd(args ...string) outcome {
	b.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 2**patience)
	defer cancel()
	command := b.command(ctx, args...)
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGQUIT) } // which prints where it hangs
	return b.finish(command)
}

func (b *bed) finish(command *exec.Cmd) outcome {
	b.Helper()
	var out, errOut strings.Builder
	command.Stdout, command.Stderr = &out, &errOut
	_ = command.Run()
	b.collect(errOut.String())
	b.keepsSecrets(out.String() + errOut.String())
	return outcome{command.ProcessState.ExitCode(), out.String(), errOut.String()}
}

func (b *bed) keepsSecrets(text string) {
	b.Helper()
	require.NotContains(b, text, testbed.Password[:5], "a password was printed")
}

// collect keeps what a command has logged, and fails at a false alarm.
func (b *bed) collect(log string) {
	b.Helper()
	b.log.WriteString(log)
	require.True(b, b.misses || !strings.Contains(log, "contradicts"), "a false alarm:\n%s", log)
	require.True(b, b.misses || b.mispredicts || !strings.Contains(log, "DDL did not do"), "a false alarm:\n%s", log)
}

// ok runs a command that must succeed, and returns its standard output.
func (b *bed) ok(args ...string) string {
	b.Helper()
	o := b.cdcd(args...)
	require.Zero(b, o.code, "cdcd %v:\n%s%s", args, o.out, o.err)
	return o.out
}

// fails runs a command that must exit with a status, and say all of some things.
func (b *bed) fails(code int, command string, says ...string) {
	b.Helper()
	o := b.cdcd(strings.Fields(command)...)
	require.Equal(b, code, o.code, "cdcd %s:\n%s%s", command, o.out, o.err)
	for _, text := range says {
		require.Contains(b, o.out+o.err, text)
	}
}

func (b *bed) once() {
	b.Helper()
	b.ok("run", "--once")
}

// start runs a command in the background, until the test ends.
func (b *bed) start(args ...string) *testbed.Process {
	p := must(testbed.Start(b.command(context.Background(), args...)))
	b.Cleanup(func() {
		p.End(syscall.SIGKILL)
		b.collect(p.Output.String())
		b.keepsSecrets(p.Output.String())
		require.NotContains(b, p.Output.String(), "DATA RACE")
	})
	return p
}

func (b *bed) awaitLog(p *testbed.Process, text string) {
	b.Helper()
	b.eventually("cdcd logs "+text, func() bool { return strings.Contains(p.Output.String(), text) })
}

// stop ends a daemon as a service manager would.
func (b *bed) stop(p *testbed.Process) {
	b.Helper()
	require.True(b, p.Running(), "the daemon ended by itself:\n%s", p.Output.String())
	p.End(syscall.SIGTERM)
	require.Zero(b, p.ProcessState.ExitCode(), p.Output.String())
}

// reload writes the configuration, and has a daemon take it.
func (b *bed) reload(daemon *testbed.Process) {
	b.Helper()
	b.hangUp(daemon, "the new configuration is in force")
}

func (b *bed) hangUp(daemon *testbed.Process, answer string) {
	b.Helper()
	b.command(b.Context())
	before := strings.Count(daemon.Output.String(), answer)
	require.NoError(b, daemon.Process.Signal(syscall.SIGHUP))
	b.eventually("cdcd logs "+answer, func() bool { return strings.Count(daemon.Output.String(), answer) > before })
}

// purge drops every binlog file but a new one.
func (b *bed) purge() {
	b.exec("FLUSH BINARY LOGS")
	b.eventually("the binlog is purged", func() bool {
		files := must(b.session.Query("SHOW BINARY LOGS"))
		// A file that a reader has only just left cannot be purged yet.
		_ = b.session.Exec("PURGE BINARY LOGS TO '" + *files[len(files)-1][0] + "'")
		return len(files) == 1
	})
}

// writes runs statements in the background until the returned function is called.
func (b *bed) writes(next func(n int) []string) (stop func()) {
	done, ended := make(chan struct{}), make(chan error, 1)
	session := must(b.source.Session())
	go func() {
		defer session.Close()
		err := session.Exec("USE app")
		for n := 0; err == nil; n++ {
			select {
			case <-done:
				ended <- nil
				return
			case <-time.After(time.Millisecond):
				err = session.Exec(next(n)...)
			}
		}
		ended <- err
	}()
	return func() {
		close(done)
		require.NoError(b, <-ended)
	}
}

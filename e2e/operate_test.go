package e2e

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"math/big"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"cdcd/internal/testbed"
)

func TestInit(t *testing.T) {
	t.Parallel()
	b := bedOn(t, ownSource(t, "--default-time-zone=+08:00"), warehouse)
	b.exec("CREATE TABLE users (id INT PRIMARY KEY)", "CREATE TABLE `audit: #log` (id INT UNIQUE, note TEXT)", "INSERT INTO users VALUES (1)")
	b.config = nil
	require.Contains(t, b.ok("init", "--source", b.source.URL(), "--sink", b.sink), "export CDCD_SOURCE_PASSWORD")
	text := string(must(os.ReadFile(filepath.Join(b.dir, "cdcd.yaml"))))
	for _, want := range []string{"timezone: Etc/GMT-8", "- app.*", "# app.users: about", "mode: append", "# key: [id]", "at best 2020-02-27"} {
		require.Contains(t, text, want)
	}
	require.NotContains(t, text, "s3cr")
	b.fails(2, "init --source mysql://a@b --sink postgres://c", "exists, and is left as it is")
	b.fails(2, "check", "CDCD_SOURCE_PASSWORD is not set")
	for _, args := range [][]string{{"check"}, {"run", "--once"}} {
		command := b.command(context.Background(), args...)
		command.Env = append(command.Env, "CDCD_SOURCE_PASSWORD="+testbed.Password)
		require.Zero(t, b.finish(command).code)
	}
	b.expect("SELECT count(*) FROM cdcd.tables WHERE state = 'live'", "2")
}

func TestPasswordFileAndPGVariables(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	b.bank()
	b.config["source"] = object{"url": "mysql://cdcd@" + b.source.Address(), "password_file": b.write("secret", testbed.Password+"\n")}
	b.config["sink"], b.config["log"] = object{"url": "postgres://"}, object{"format": "json"}
	command := b.command(context.Background(), "run", "--once")
	command.Env = append(command.Env, "PGHOST=127.0.0.1", fmt.Sprint("PGPORT=", b.pg.Port), "PGUSER=cdcd", "PGDATABASE="+b.name)
	o := b.finish(command)
	require.Zero(t, o.code, o.err)
	for line := range strings.Lines(o.err) {
		require.True(t, json.Valid([]byte(line)), line)
	}
	b.judge(false)
}

func (b *bed) get(address string) (int, string) {
	response, err := http.Get(address)
	require.NoError(b, err)
	defer func() { _ = response.Body.Close() }()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

// served starts a daemon with some history and a stopped table, and returns its address.
func (b *bed) served() string {
	b.exec("CREATE TABLE t (id INT PRIMARY KEY, note VARCHAR(20))", "INSERT INTO t VALUES (1, 'private'), (2, 'private')",
		"CREATE TABLE `<img src=x onerror=alert(1)>` (n INT)")
	b.config["http"] = object{"listen": "127.0.0.1:0"}
	daemon := b.start("run")
	b.await("SELECT count(*) FROM cdcd.tables WHERE state IN ('live', 'stopped')", "2")
	for range 3 {
		b.nextDay()
	}
	b.exec("UPDATE t SET note = 'also private' WHERE id = 1")
	b.await("SELECT count(*), (SELECT max(complete_through) FROM cdcd.tables) FROM app.t_his", "3|2020-02-29")
	b.await("SELECT count(*) FROM cdcd.tables WHERE state = 'stopped'", "1") // each new connection tries it again
	return regexp.MustCompile(`http://[\d.:]+`).FindString(daemon.Output.String())
}

func TestStatusWaitAndHTTP(t *testing.T) {
	t.Parallel()
	b := bedOn(t, ownSource(t, "--loose-binlog-expire-logs-seconds=864000", "--loose-expire-logs-days=10"), warehouse)
	address := b.served()
	b.fails(3, "status", "default: running, 0.0s behind the source; the log keeps its position for another", "app.t_his", "2020-02-29", "no primary key")
	var status struct {
		Running bool
		Expires float64 `json:"position_expires_seconds"`
		Tables  []map[string]any
	}
	require.NoError(t, json.Unmarshal([]byte(b.cdcd("status", "--json").out), &status))
	require.True(t, status.Running)
	require.InDelta(t, 864000, status.Expires, 60)
	require.Equal(t, "2020-02-29", status.Tables[1]["complete_through"])

	b.fails(4, "wait --day 2020-03-01 --timeout 300ms app.t", `app.t is live, and complete through "2020-02-29"`)
	waiting := b.start("wait", "--day", "2020-03-01", "app.t")
	b.nextDay()
	<-waiting.Exited
	require.Zero(t, waiting.ProcessState.ExitCode())

	code, _ := b.get(address + "/healthz")
	require.Equal(t, http.StatusOK, code)
	code, body := b.get(address + "/readyz")
	require.Equal(t, http.StatusServiceUnavailable, code)
	require.Contains(t, body, "is stopped")
	_, metrics := b.get(address + "/metrics")
	require.Contains(t, metrics, `cdcd_table_state{pipeline="default",state="live",table="app.t",target="app.t_his"} 1`)
	for _, name := range regexp.MustCompile(`cdcd_\w+`).FindAllString(string(must(os.ReadFile("../configs/alerts.yaml")))+string(must(os.ReadFile("../docs/monitoring.md"))), -1) {
		if !slices.Contains(metricsOfShards, name) {
			require.Contains(t, metrics, "\n"+name+"{")
		}
	}
	_, page := b.get(address)
	require.Contains(t, page, "3 versions in")
	require.Contains(t, page, "&lt;img src=x")
	require.NotRegexp(t, `<img|private|s3cr|https?://`, page)

	b.exec("ALTER TABLE `<img src=x onerror=alert(1)>` ADD PRIMARY KEY (n)")
	b.eventually("it is ready", func() bool { code, _ := b.get(address + "/readyz"); return code == http.StatusOK })
}

// certificate writes a self-signed certificate for 127.0.0.1 and its key.
func certificate(dir, name string) (cert, key string) {
	private := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{{127, 0, 0, 1}},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	cert, key = filepath.Join(dir, name+".pem"), filepath.Join(dir, name+".key")
	for path, block := range map[string]*pem.Block{
		cert: {Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, &private.PublicKey, private))},
		key:  {Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(private))},
	} {
		must(0, os.WriteFile(path, pem.EncodeToMemory(block), 0o600))
	}
	return cert, key
}

func TestTLSAndSASL(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	cert, key := certificate(dir, "server")
	wrong, _ := certificate(dir, "stranger")

	pg := ownWarehouse(t)
	for from, to := range map[string]string{cert: "server.crt", key: "server.key"} {
		install := pg.Unprivileged(testbed.Program{Path: "install"}.Command("-m", "600", "/dev/stdin", "data/"+to))
		install.Stdin = must(os.Open(from))
		must(0, os.Chmod(from, 0o644))
		must(testbed.Run(install))
	}
	require.NoError(t, pg.Admin("ALTER SYSTEM SET ssl = on"))
	require.NoError(t, pg.Admin("SELECT pg_reload_conf()"))
	// conda-forge's MySQL 5.7 is built with a TLS library that has neither TLS 1.2 nor these keys.
	kind := map[bool]string{true: "8.4", false: os.Getenv("CDCD_TEST_MYSQL")}[sample.Family == "5.7"]
	source := must(startKind(kind, "--ssl-cert="+cert, "--ssl-key="+key))
	t.Cleanup(source.Remove)
	secured := must(kfake.NewCluster(kfake.NumBrokers(1), kfake.TLS(&tls.Config{Certificates: []tls.Certificate{must(tls.LoadX509KeyPair(cert, key))}}),
		kfake.EnableSASL(), kfake.Superuser("PLAIN", "plain", testbed.Password), kfake.Superuser("SCRAM-SHA-256", "scram-sha-256", testbed.Password),
		kfake.Superuser("SCRAM-SHA-512", "scram-sha-512", testbed.Password)))
	t.Cleanup(secured.Close)

	b := bedOn(t, source, pg).withKafka(2, secured.ListenAddrs()...)
	b.bank()
	b.exec("ALTER USER cdcd@'%' REQUIRE SSL")
	trust := func(mysql, postgres, kafka, mechanism, password string) {
		b.config["source"] = object{"url": source.URL() + "?ssl-mode=VERIFY_IDENTITY&ssl-ca=" + url.QueryEscape(mysql)}
		b.config["sink"] = object{"url": strings.Replace(b.sink, "disable", "verify-full&sslrootcert="+url.QueryEscape(postgres), 1)}
		block := b.config["kafka"].(object)
		block["tls"], block["sasl"] = object{"ca": kafka}, object{"mechanism": mechanism, "user": mechanism, "password": password}
	}
	for _, mechanism := range []string{"plain", "scram-sha-256", "scram-sha-512"} {
		trust(cert, cert, cert, mechanism, testbed.Password)
		b.transfers(1)
		b.once()
	}
	b.judge(false)
	trust(wrong, wrong, wrong, "plain", testbed.Password)
	b.fails(1, "check", "check ssl-mode and ssl-ca", "check sslmode and sslrootcert", "check the tls block", "3 problems")
	trust(cert, cert, cert, "scram-sha-256", "wrong")
	b.fails(1, "check", "problem  kafka:")

	// VERIFY_CA checks the signature, but not the name.
	trust(cert, cert, cert, "plain", testbed.Password)
	byName := strings.Replace(source.URL(), "127.0.0.1", "localhost", 1)
	for query, code := range map[string]int{"VERIFY_CA&ssl-ca=" + cert: 0, "VERIFY_CA&ssl-ca=" + wrong: 1, "VERIFY_IDENTITY&ssl-ca=" + cert: 1, "DISABLED": 1} {
		b.config["source"] = object{"url": byName + "?ssl-mode=" + query}
		b.fails(code, "check")
	}
}

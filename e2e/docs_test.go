package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"cdcd/internal/testbed"
)

func pages() []string {
	return append([]string{"../README.md"}, must(filepath.Glob("../docs/*.md"))...)
}

func blocks(page, language string) (all []string) {
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(must(os.ReadFile(page))), -1) {
		all = append(all, match[1])
	}
	return all
}

// The README's commands, on accounts made as the manual says, give the README's history, on which every query of the manual gives its result.
func TestManual(t *testing.T) {
	t.Parallel()
	b := bedOn(t, ownSource(t, "--default-time-zone=+08:00"), ownWarehouse(t))
	b.config = nil
	accounts := blocks("../docs/requirements.md", "sql")
	b.exec("DROP USER cdcd@'%'")
	b.exec(strings.Split(strings.TrimSuffix(accounts[0], ";\n"), ";")...)
	if b.source.Family == "mariadb" {
		b.exec("GRANT SLAVE MONITOR ON *.* TO cdcd@'%'")
	}
	for _, sql := range append([]string{"ALTER ROLE cdcd RENAME TO earlier"}, strings.Split(accounts[1], ";")...) {
		require.NoError(t, b.pg.Admin(sql))
	}
	b.sink = b.pg.URL("cdcd", "warehouse")

	readme := string(must(os.ReadFile("../README.md")))
	example := regexp.MustCompile("(?m)^\\| (\\d) January: `(.*)` \\| → \\| (.*) \\|$").FindAllStringSubmatch(readme, -1)
	require.Len(t, example, 3)
	b.setDay("2026-01-01")
	b.exec("CREATE TABLE users (id INT PRIMARY KEY, mobile VARCHAR(11))")
	addresses := strings.NewReplacer("db:3306", b.source.Address(), "postgres://cdcd@dw/warehouse", b.sink)
	for line := range strings.Lines(addresses.Replace(blocks("../README.md", "sh")[1])) {
		if !strings.HasPrefix(line, "cdcd ") {
			continue
		}
		command := b.command(context.Background(), strings.Fields(line)[1:]...)
		if command.Env = append(command.Env, "CDCD_SOURCE_PASSWORD=a password"); line != "cdcd run\n" {
			require.Zero(t, b.finish(command).code, line)
			continue
		}
		b.write("cdcd.yaml", strings.Replace(string(must(os.ReadFile(b.dir+"/cdcd.yaml"))), "history:", "history:\n  columns: {version_id: user_sk}", 1))
		defer must(testbed.Start(command)).End(os.Kill)
	}
	b.awaitLive()
	var want []string
	for _, row := range example {
		b.today = must(time.ParseInLocation(time.DateOnly, "2026-01-0"+row[1], b.zone))
		require.NoError(t, b.source.SetClock(b.today.Add(15*time.Hour)))
		b.exec(row[2])
		want = append(want, strings.ReplaceAll(row[3], " ", ""))
	}
	b.await("SELECT id, mobile, valid_from, valid_to FROM app.users_his ORDER BY valid_from", strings.Join(want, "; "))
	b.awaitLive()

	dbt := strings.NewReplacer("{{ source('app', 'users_his') }}", "app.users_his", `{{ var("day") }}`, "2026-01-02")
	for _, page := range slices.DeleteFunc(pages(), func(page string) bool { return page == shardsPage }) {
		for _, sql := range blocks(page, "sql") {
			if strings.HasPrefix(sql, "-- ") {
				require.Contains(t, accounts, sql)
				continue
			}
			b.expectAsPrinted(dbt.Replace(sql))
		}
	}
}

// expectAsPrinted takes a query with its result in comments.
func (b *bed) expectAsPrinted(sql string) {
	b.Helper()
	_, result, _ := strings.Cut(sql, "\n-- ")
	b.expect(sql, strings.NewReplacer("\n-- ", "; ", " | ", "|", "\n", "").Replace(result))
}

const shardsPage = "../docs/shards.md"

func TestManualsResharding(t *testing.T) {
	t.Parallel()
	east := newBed(t)
	west := east.addWest(sharedSource(t))
	files, queries := blocks(shardsPage, "yaml")[1:], blocks(shardsPage, "sql")
	configure := func(text string) { require.NoError(t, yaml.Unmarshal([]byte(text), &east.config)) }
	const columns = " (id INT PRIMARY KEY, state VARCHAR(9))"
	for _, b := range east.all() {
		b.setDay("2026-03-01")
		b.exec("CREATE DATABASE shop", "USE shop")
		defer b.exec("DROP DATABASE shop")
	}
	east.exec("CREATE TABLE orders_0"+columns, "INSERT INTO orders_0 VALUES (1, 'new'), (2, 'new')")
	configure(files[0])
	daemon := east.start("run")
	east.awaitHistories()

	east.nextDay()
	west.exec("CREATE TABLE orders_1"+columns, "CREATE TABLE orders_2"+columns,
		"INSERT INTO orders_1 VALUES (1, 'new')", "INSERT INTO orders_2 VALUES (2, 'new')")
	east.nextDay()
	east.awaitHistories()
	east.expectAsPrinted(queries[0])

	configure(files[1])
	east.reload(daemon)
	west.exec("UPDATE orders_1 SET state = 'paid'")
	east.nextDay()
	for line := range strings.Lines(blocks(shardsPage, "sh")[0]) {
		east.ok(strings.Fields(line)[1:]...)
	}
	east.expectAsPrinted(queries[1])
	east.stop(daemon)
}

func TestManualNamesOnlyWhatExists(t *testing.T) {
	t.Parallel()
	for _, page := range pages() {
		text := string(must(os.ReadFile(page)))
		for _, link := range regexp.MustCompile(`\]\(([^)#]+)(?:#([^)]+))?\)`).FindAllStringSubmatch(text, -1) {
			target, err := os.ReadFile(filepath.Join(filepath.Dir(page), link[1]))
			require.NoError(t, err, page)
			if link[2] != "" {
				require.Regexp(t, "(?im)^#+ "+strings.ReplaceAll(link[2], "-", " ")+"$", string(target), page)
			}
		}
		for _, use := range regexp.MustCompile("(?m)(?:^|`)make ([a-z-]+)").FindAllStringSubmatch(text, -1) {
			require.Regexp(t, "(?m)^"+use[1]+":", string(must(os.ReadFile("../Makefile"))), page)
		}
		for _, use := range regexp.MustCompile("(?m)(?:^|`)cdcd ([a-z]+)([^`\n]*)").FindAllStringSubmatch(strings.Join(blocks(page, "sh"), "")+strings.ReplaceAll(text, "\ncdcd ", " "), -1) {
			help := must(testbed.Run(exec.Command(binary, use[1], "--help")))
			for _, flag := range regexp.MustCompile(`--[a-z-]+`).FindAllString(use[2], -1) {
				require.Contains(t, help, flag+" ", page)
			}
		}
	}
}

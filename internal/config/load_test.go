package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

func TestShippedFilesLoad(t *testing.T) {
	for _, name := range []string{"SOURCE_PASSWORD", "SINK_PASSWORD", "KAFKA_PASSWORD"} {
		t.Setenv("CDCD_"+name, "a: #b")
	}
	c, err := Load("../../configs/minimal.yaml")
	require.NoError(t, err)
	require.Equal(t, "a: #b", c.Source.Password)
	require.Equal(t, "app.users_his", c.Select("app", "users")[0].Into)

	c, err = Load("../../configs/full.yaml")
	require.NoError(t, err)
	users := c.Select("app", "users")
	require.Equal(t, []string{"dws.user_his", "dws.user_log"}, []string{users[0].Into, users[1].Into})
	require.Equal(t, []any{"hour", "start_date", 400}, []any{users[0].History.Grain, users[0].History.Columns.ValidFrom, users[0].History.KeepDays})
}

func TestEveryKeyIsDocumented(t *testing.T) {
	var walk func(reflect.Type, string)
	walk = func(kind reflect.Type, text string) {
		for kind.Kind() == reflect.Pointer || kind.Kind() == reflect.Slice {
			kind = kind.Elem()
		}
		if kind.Kind() != reflect.Struct {
			return
		}
		for field := range kind.Fields() {
			if key := field.Tag.Get("yaml"); key != "" && key != "-" {
				require.Contains(t, text, key)
				walk(field.Type, text)
			}
		}
	}
	for _, file := range []string{"../../configs/full.yaml", "../../docs/configuration.md"} {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		walk(reflect.TypeFor[Config](), string(text))
	}
}

const base = "source: {url: mysql://u@h}\nsink: {url: postgres://u@h/d}\ntimezone: UTC\n"

func TestFaultsNameTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"":                                    "source.url: is required",
		base:                                  "tables: is required",
		base + "tables: [users]":              `line 4: tables[0]: "users" is not database.table`,
		base + "tables: [a.b]\ntimezone: UTC": "line 5: timezone: is given twice",
		base + "tables: [a.b, a.b]":           "two entries write to a.b_his",
		base + "tables:\n- name: a.*\n  into: x.{tabel}":                   "line 6: tables[0].into: has {tabel}",
		base + "tables:\n- name: a.b\n  mode: mirror":                      `line 6: tables[0].mode: "mirror" is not one of history, current, append`,
		base + "tables:\n- name: a.b\n  key: id\n  ignore: ID":             "cannot be part of the key",
		base + "tables: [a.b]\nhistory:\n  first_day: 01/02/2020":          "line 6: history.first_day: \"01/02/2020\" is not a date",
		base + "tables: [a.b]\nhistory: {keep: 400}":                       "write it as in 90d",
		base + "tables: [a.b]\nhistory: {backfill: maybe}":                 "must be true or false",
		base + "tables: [a.b]\nhistory: {open_end: 2030-01-01}":            "too near",
		base + "tables: [a.b]\nhistory: {columns: {valid_to: valid_from}}": "is taken",
		base + "tables: [a.b]\nkafka: {brokers: kafka}":                    "is not host:port",
		base + "tables: [a.b]\nname: ${CDCD_UNSET}":                        "line 5: name: the environment variable CDCD_UNSET is not set",
		base + "tables:\n\t- a.b":                                          "line 5",
		strings.Replace(base, "UTC", "CST+8", 1) + "tables: [a.b]":         "line 3: timezone: \"CST+8\" is not an IANA time zone",
	} {
		_, err := Parse("cdcd.yaml", []byte(text))
		require.ErrorContains(t, err, want)
		require.ErrorAs(t, err, new(Error))
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	c, err := Parse("f", []byte("\ufeff"+strings.ReplaceAll(base+"\ntables: app.users\nhistory: {grain: Day, first_day: 2020/1/2, backfill: yes}\n"+
		"kafka: {brokers: k:1, tls: true}\nhttp:\n", "\n", "\r\n")))
	require.NoError(t, err)
	h := c.Tables[0].History
	require.Equal(t, []any{"day", "2020-01-02", true, &TLS{}}, []any{h.Grain, h.FirstDay, *h.Backfill, c.Kafka.TLS})
}

func TestKeysAfterUntaggedFields(t *testing.T) {
	type block struct {
		Derived string
		Skipped string `yaml:"-"`
		Given   string `yaml:"given"`
	}
	var root yaml.Node
	require.NoError(t, yaml.Unmarshal([]byte("given: x"), &root))
	var got block
	d := &document{lines: map[string]int{}}
	d.decode(root.Content[0], reflect.ValueOf(&got).Elem(), "")
	require.Empty(t, d.faults)
	require.Equal(t, block{Given: "x"}, got)
}

func TestPatterns(t *testing.T) {
	c, err := Parse("f", []byte(base+`tables: ["*.t?", "app.*", "app._x_new"]`))
	require.NoError(t, err)
	for name, want := range map[string]int{"any.t1": 1, "any.t12": 0, "app.t1": 1, "mysql.t1": 0, "app._t_gho": 0, "app.__t_new": 0, "app._x_new": 1, "App.u": 0} {
		database, table, _ := strings.Cut(name, ".")
		require.Len(t, c.Select(database, table), want, name)
	}
	c.Tables[1].Name = "APP.*"
	require.Len(t, c.FoldCase().Select("app", "u"), 1)
}

func TestOversizedFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "big.yaml")
	require.NoError(t, os.WriteFile(file, make([]byte, maxSize+1), 0o600))
	_, err := Load(file)
	require.ErrorContains(t, err, "larger than 8 MiB")
}

func TestExclusionsAddUp(t *testing.T) {
	c, err := Parse("f", []byte(base+`tables:
  - {name: "app.*", exclude: ["*_token"]}
  - {name: "app.u*", exclude: [SSN]}
  - {name: app.users, reveal: [page_token], exclude: ["a/[b]?"]}`))
	require.NoError(t, err)
	for name, want := range map[string]bool{
		"t api_token": true, "t ssn": false, "units ssn": true, "units API_Token": true, "units tokens": false,
		"users ssn": true, "users api_token": true, "users page_token": false, "users a/[b]c": true, "users a/bc": false,
	} {
		table, column, _ := strings.Cut(name, " ")
		require.Equal(t, want, c.Select("app", table)[0].Excludes(column), name)
	}
	_, err = Parse("f", []byte(base+`tables: [{name: "app.*", reveal: [a]}, {name: app.t, exclude: [b], reveal: [B]}]`))
	require.ErrorContains(t, err, "tables[0].reveal: cannot serve a pattern")
	require.ErrorContains(t, err, "tables[1].reveal: b is also under exclude")
}

package e2e

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/require"

	"cdcd/internal/testbed"
)

// The judge of every history is the nightly job that cdcd replaces: a plain SELECT of
// each table at the end of each day. It shares no code with cdcd.

type day struct {
	date   string
	tables map[string]*copied
}

type copied struct {
	columns, types []string
	// rows maps each row's canonical form to its exact one.
	rows map[string]string
}

func (b *bed) tracks(table string) bool {
	if slices.Contains(strings.Fields(b.unjudged), table) {
		return false
	}
	return slices.ContainsFunc(b.config["tables"].([]any), func(entry any) bool {
		matches := func(pattern string) bool {
			return must(path.Match(strings.TrimPrefix(pattern, b.sourceName+"/"), "app."+table))
		}
		if named, ok := entry.(object); ok {
			skip, _ := named["skip"].([]string)
			from, some := named["from"].([]string)
			if slices.ContainsFunc(skip, matches) || some && !slices.Contains(from, b.sourceName) {
				return false
			}
			entry = named["name"]
		}
		return matches(entry.(string)) && !strings.HasPrefix(table, "_")
	})
}

func quoteMySQL(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }
func quotePG(name string) string    { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
func literal(text string) string    { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func (b *bed) snapshot() day {
	s := must(b.source.Session())
	defer s.Close()
	require.NoError(b, s.Exec("SET time_zone = '+00:00'"))
	d := day{b.date(0), map[string]*copied{}}
	for _, c := range must(s.Query(`SELECT table_name, column_name, IF(character_set_name <=> 'ucs2', 'ucs2', data_type)
		FROM information_schema.columns WHERE table_schema = 'app' AND table_name NOT IN
			(SELECT table_name FROM information_schema.views WHERE table_schema = 'app') ORDER BY ordinal_position`)).Strings() {
		if t := d.tables[c[0]]; t != nil {
			t.columns, t.types = append(t.columns, c[1]), append(t.types, c[2])
		} else if b.tracks(c[0]) {
			d.tables[c[0]] = &copied{[]string{c[1]}, []string{c[2]}, map[string]string{}}
		}
	}
	for name, t := range d.tables {
		var selected []string
		for i, column := range t.columns {
			format := map[string]string{"bit": "CAST(%s AS UNSIGNED)", "float": "%s * 1e0", "double": "%s * 1e0"}[t.types[i]]
			if family(t.types[i]) == "bytes" || t.types[i] == "ucs2" {
				format = "HEX(%s)"
			} else if format == "" {
				format = "CONVERT(%s USING utf8mb4)"
			}
			selected = append(selected, fmt.Sprintf(format, quoteMySQL(column)))
		}
		for _, row := range must(s.Query("SELECT " + strings.Join(selected, ", ") + " FROM app." + quoteMySQL(name))) {
			exact := fmt.Sprintf("%q", testbed.Rows{row}.Strings())
			for i, value := range row {
				if t.types[i] == "ucs2" && value != nil {
					var units []uint16
					for pair := range slices.Chunk(must(hex.DecodeString(*value)), 2) {
						units = append(units, uint16(pair[0])<<8|uint16(pair[1]))
					}
					row[i] = new(string(utf16.Decode(units)))
				}
			}
			t.rows[canonicalRow(t.types, row)] = exact
		}
	}
	return d
}

func family(mysqlType string) string {
	switch mysqlType {
	case "tinyint", "smallint", "mediumint", "int", "bigint", "decimal", "year", "bit":
		return "number"
	case "char", "varchar", "tinytext", "text", "mediumtext", "longtext", "enum", "set", "ucs2":
		return "text"
	case "date", "datetime", "timestamp":
		return "moment"
	case "float", "double", "time", "json":
		return mysqlType
	}
	return "bytes"
}

var unholdable = regexp.MustCompile("[\x00\ufffd]+")

// canonical brings a value, as either server prints it, into one form.
func canonical(mysqlType, text string) string {
	switch family(mysqlType) {
	case "number":
		n, ok := new(big.Rat).SetString(strings.TrimLeft(text, "0") + map[bool]string{true: "0"}[strings.Trim(text, "0") == ""])
		return fmt.Sprint(n, ok)
	case "float":
		return fmt.Sprint(float32(must(strconv.ParseFloat(text, 64))))
	case "double":
		return fmt.Sprint(must(strconv.ParseFloat(text, 64)))
	case "text":
		return strconv.Quote(unholdable.ReplaceAllString(strings.ToValidUTF8(text, "\ufffd"), "\ufffd"))
	case "moment":
		at, err := time.Parse(time.DateTime, strings.TrimSuffix(text, "+00")+map[bool]string{true: " 00:00:00"}[len(text) == 10])
		if err != nil || at.Year() == 0 {
			return "NULL"
		}
		return at.String()
	case "time":
		parts := strings.Split(text, ":")
		return must(time.ParseDuration(parts[0] + "h" + parts[1] + "m" + parts[2] + "s")).String()
	case "json":
		decoder := json.NewDecoder(strings.NewReader(strings.NewReplacer("\n", `\n`, "\x1f", `\u001f`).Replace(text)))
		decoder.UseNumber()
		var document any
		if err := decoder.Decode(&document); err != nil {
			panic(err)
		}
		return fmt.Sprint("json", canonicalJSON(document))
	}
	return strings.ToLower(strings.TrimPrefix(text, `\x`))
}

func canonicalJSON(node any) any {
	switch n := node.(type) {
	case json.Number:
		return canonical("decimal", string(n))
	case string:
		return canonical("text", n)
	case []any:
		for i := range n {
			n[i] = canonicalJSON(n[i])
		}
	case object:
		members := object{}
		for key, value := range n {
			members[canonical("text", key)] = canonicalJSON(value)
		}
		return members
	}
	return node
}

func canonicalRow(types []string, row []*string) string {
	values := make([]string, len(row))
	for i, value := range row {
		if values[i] = "NULL"; value != nil {
			values[i] = canonical(types[i], *value)
		}
	}
	return strings.Join(values, "|")
}

// judge holds every table's history against every day, today included. Days that cdcd
// calls approximate are an error unless allowed, and today must be exact in any case.
// A test that allows gaps must also bound them, by judgeGaps or by expecting their exact days.
func (b *bed) judge(allowGaps bool, except ...string) {
	b.Helper()
	days := append(slices.Clone(b.days), b.snapshot())
	names := map[string]bool{}
	for _, d := range days {
		for name := range d.tables {
			names[name] = !slices.Contains(except, "app."+name)
		}
	}
	for name, judged := range names {
		if judged {
			b.judgeTable(name, days, allowGaps)
		}
	}
	for _, other := range b.others {
		other.judge(allowGaps, except...)
	}
}

// ofSource is the condition for the rows of cdcd's views that concern the bed's source.
func (b *bed) ofSource() string {
	if b.sourceName == "" { // the first release has no such column
		return "true"
	}
	return "source = " + literal(b.sourceName)
}

func (b *bed) judgeTable(name string, days []day, allowGaps bool) {
	b.Helper()
	ask := func(sql string) testbed.Rows {
		rows, err := testbed.Query(b.sink, "SET TimeZone = 'UTC'; "+sql)
		require.NoError(b, err, sql)
		return rows
	}
	of := " WHERE source_table = " + literal("app."+name) + " AND coalesce(history_table, 'his') LIKE '%his%' AND " + b.ofSource()
	found := ask("SELECT history_table, to_jsonb(t) ->> 'shard' FROM cdcd.tables t" + of).Strings()
	require.Len(b, found, 1, "the history of %s", name)
	history, shard := found[0][0], found[0][1]
	if history == "NULL" { // it came and went while cdcd lagged, in a shape that the binlog does not tell
		history = "(SELECT current_date AS valid_from, current_date AS valid_to, true AS is_current LIMIT 0) nothing"
	} else if shard != "NULL" {
		history = "(SELECT * FROM " + history + " WHERE shard = " + literal(shard) + ") own"
	}
	spans := ask("SELECT source_column, column_name, valid_from, valid_to FROM cdcd.columns" + of).Strings()
	gaps := ask("SELECT first_day, last_day, reason FROM cdcd.gaps" + of).Strings()
	require.True(b, allowGaps || len(gaps) == 0, "%s has gaps: %v", name, gaps)
	require.Equal(b, "0", *ask("SELECT count(*) FROM " + history + " WHERE valid_from >= valid_to OR is_current <> (valid_to = '9999-12-31')")[0][0])

	var before *copied
	for n, d := range days {
		t, valid := d.tables[name], fmt.Sprintf(" FROM %s WHERE valid_from <= '%s' AND '%[2]s' < valid_to", history, d.date)
		if slices.ContainsFunc(gaps, func(g []string) bool { return g[0] <= d.date && d.date <= g[1] }) && n < len(days)-1 {
			before = nil
			continue
		} else if t == nil {
			require.Equal(b, "0", *ask("SELECT count(*)" + valid)[0][0], "%s did not exist on %s", name, d.date)
			before = nil
			continue
		}
		selected := "valid_from"
		for _, column := range t.columns {
			i := slices.IndexFunc(spans, func(s []string) bool { return s[0] == column && s[2] <= d.date && d.date < s[3] })
			require.GreaterOrEqual(b, i, 0, "cdcd.columns lacks %s.%s on %s: %v", name, column, d.date, spans)
			selected += ", " + quotePG(spans[i][1])
		}
		versions, began := ask("SELECT "+selected+valid), map[string]string{}
		for _, v := range versions {
			began[canonicalRow(t.types, v[1:])] = *v[0]
		}
		missing := slices.DeleteFunc(slices.Sorted(maps.Keys(t.rows)), func(row string) bool { return began[row] != "" })
		extra := slices.DeleteFunc(slices.Sorted(maps.Keys(began)), func(row string) bool { return t.rows[row] != "" })
		require.True(b, len(missing)+len(extra) == 0 && len(versions) == len(t.rows), "%s on %s: %d versions for %d rows of %v\nmissing %.300q\nextra   %.300q",
			name, d.date, len(versions), len(t.rows), t.columns, missing[:min(3, len(missing))], extra[:min(3, len(extra))])
		if before != nil && slices.Equal(before.columns, t.columns) && slices.Equal(before.types, t.types) &&
			!slices.ContainsFunc(spans, func(s []string) bool { return s[2] == d.date }) {
			for row, exact := range t.rows {
				require.False(b, before.rows[row] == exact && began[row] == d.date, "%s on %s: a new version of the unchanged row %.300s", name, d.date, exact)
			}
		}
		before = t
	}
}

// digest identifies all that the warehouse shows of the pipeline.
func (b *bed) digest() string {
	text := b.query("SELECT source_table, source_column, column_name, valid_from, valid_to FROM cdcd.columns ORDER BY 1, 2, 3, 4")
	for _, history := range must(testbed.Query(b.sink, "SELECT history_table FROM cdcd.tables WHERE history_table IS NOT NULL ORDER BY 1")) {
		text += "\n" + *history[0] + ": " + b.query("SELECT CASE WHEN count(*) > 50 THEN md5(string_agg(r, ' ' ORDER BY r)) ELSE string_agg(r, ' ' ORDER BY r) END "+
			"FROM (SELECT to_jsonb(h.*)::text AS r FROM "+*history[0]+" h) rows")
	}
	return text + "\n" + b.query("SELECT source_table, state, complete_through FROM cdcd.tables ORDER BY 1, history_table")
}

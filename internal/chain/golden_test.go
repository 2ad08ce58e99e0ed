package chain

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"text/template/parse"

	"github.com/stretchr/testify/require"

	"cdcd/internal/change"
)

var update = flag.Bool("update", false, "write the golden files in testdata")

const exampleShard = "east/shop_1.users_0"

// example is a history whose statements have a golden file.
type example struct {
	name    string
	history History
	version int
}

func examples(t *testing.T) []example {
	plain := usersSchema()

	elaborate := usersSchema()
	elaborate.Key = []int{0, 1}
	elaborate.References = [][]int{{1}}
	elaborate.Columns[1].Caseless = true
	elaborate.Columns = append(elaborate.Columns,
		change.Column{ID: 4, Name: "seen", Type: change.Timestamp, Ignored: true},
		change.Column{ID: 5, Name: "{{.Table}}", Type: change.JSONB})
	elaborate.Options.Grain, elaborate.Options.Closed = "hour", true
	elaborate.Options.Where = "name <> '{{.Open}}' -- as the user wrote it"
	elaborate.Options.Names.VersionID = "version_id"
	// It has also been through a dropped column, a change of key, an import and pruning.
	aged, _ := Evolve(newHistory(t, elaborate), edited(elaborate, drop("balance")), "2026-02-01")
	aged.KeyedFrom, aged.KeptFrom = "2026-01-20", "2025-12-01"
	aged.NoteImport(ImportedDays{First: "2026-01-01", Next: "2026-01-02"})

	current := usersSchema()
	current.Options.Mode, current.Options.Names = change.ModeCurrent, change.Names{}
	log := usersSchema()
	log.Options.Mode, log.Options.Names, log.Options.Where = change.ModeAppend, change.Names{}, "id > 0"
	sharded := usersSchema()
	sharded.Options.Names.Shard, sharded.Options.Where = "shard", "id > 0"
	shardedLog := *log
	shardedLog.Options.Names.Shard = "shard"
	return []example{
		{"merged", newMerged(t, sharded), 18},
		{"merged-append", newMerged(t, &shardedLog), 18},
		{"daily", newHistory(t, plain), 18},
		{"hourly-with-every-option", aged, 15},
		{"current", newHistory(t, current), 18},
		{"append", newHistory(t, log), 18},
	}
}

// TestGoldenStatements renders every statement. After a change of the SQL, run it with -update and read the diff.
func TestGoldenStatements(t *testing.T) {
	for _, e := range examples(t) {
		path, got := "testdata/"+e.name+".sql", e.render()
		if *update {
			require.NoError(t, os.WriteFile(path, []byte(got), 0o644))
		}
		want, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, string(want), got, path)
	}
}

// A wrong name in a template shows only when it is rendered, so none may be missing from the golden files.
func TestEveryTemplateIsRendered(t *testing.T) {
	original := templates
	templates = parseTemplates()
	defer func() { templates = original }()
	var markers []string
	for _, template := range templates.Templates() {
		if template.Tree != nil && !strings.HasSuffix(template.Name(), ".sql") {
			marker := "<" + template.Name() + ">"
			text := &parse.TextNode{NodeType: parse.NodeText, Text: []byte(marker)}
			template.Root.Nodes = append(template.Root.Nodes, text)
			markers = append(markers, marker)
		}
	}
	var all strings.Builder
	for _, e := range examples(t) {
		all.WriteString(e.render())
	}
	require.Greater(t, len(markers), 80)
	for _, marker := range markers {
		require.True(t, strings.Contains(all.String(), marker), "%s is in no golden file", marker)
	}
}

func TestWrongNamesPanic(t *testing.T) {
	require.Panics(t, func() { render("no such statement", nil) })
	require.Panics(t, func() { render("reopen", struct{ Table string }{}) })
}

func TestUsersTextStaysText(t *testing.T) {
	rendered := examples(t)[3].render()
	require.Contains(t, rendered, "WHERE (name <> '{{.Open}}' -- as the user wrote it\n)")
	require.Contains(t, rendered, `"{{.Table}}" jsonb`)
	require.NotRegexp(t, regexp.MustCompile(`<no value>|%!`), rendered)
}

// script collects statements under headings.
type script struct{ text strings.Builder }

func (s *script) add(heading string, statements ...string) {
	fmt.Fprintf(&s.text, "-- %s\n%s;\n\n", heading, strings.Join(statements, ";\n"))
}

func (e example) render() string {
	h, s := e.history.Clone(), &script{}
	unloaded := NewTerms(h, e.version)
	period := h.Calendar().First(ParseDay("2026-03-01"))
	h.Loaded = true
	h.AddMonth(h.MonthFor(period))
	reindexing := h.Reindex()
	t := NewTerms(h, e.version)

	if h.Appends() {
		appending := Append{t, period, map[string]int64{exampleShard: 7}}
		s.add("Changes", appending.Changes())
		s.add("First load", appending.Load("snapshot"))
	} else {
		s.addMerge(t, period)
		s.addCascade(t)
		snapshot := NewSnapshot(unloaded.History, h.Internal("read"), h.Schema, h.Schema.Options.Where != "")
		if h.Merged() {
			snapshot.Schema, snapshot.Shard = h.Variants[0].Schema, exampleShard
			s.addShard(t, period)
		}
		s.addSnapshot(t, snapshot, period)
		s.add("Verify", Checks{t}.Differences(snapshot, 100))
	}
	if h.Mode() != change.ModeCurrent {
		rewind := NewRewind(t, ParseDay("2026-03-01"))
		s.add("Rewind", rewind.Count(), rewind.Remove())
		s.add("A month", DDL{t}.CreateMonth(h.Months[0]))
	}
	s.add("The table", append([]string{DDL{t}.CreateTable()}, DDL{t}.Reindex(reindexing)...)...)
	if !h.Merged() {
		s.addEvolution(t)
	}
	if h.Versioned() {
		s.add("Rewind: reopening", NewRewind(t, ParseDay("2026-03-01")).Reopen())
		s.add("Dropping what is beside it", DDL{t}.DropViews(), DDL{t}.DropQueries())
		s.add("The open partition", DDL{t}.CreateOpen())
		s.add("Views and functions, before the first load", CreateQueries(unloaded)...)
		queries := Queries{Terms: t, Order: []string{"id", "name"}, Replace: true}
		if h.KeptFrom != "" {
			queries.PartTime = map[string]string{"name": "{[2026-01-15,9999-12-31)}"}
		}
		s.add("Functions", queries.Functions()...)
		s.add("Check and show", Checks{t}.Faults(), Checks{t}.Chain([]string{"42", "x"}[:len(t.Key)]))
		s.addImport(t)
	}
	return strings.TrimSuffix(s.text.String(), "\n")
}

func (s *script) addMerge(t *Terms, period change.Period) {
	merge, staging := NewMerge(t, period), NewStaging(t)
	end := merge.Delete
	if t.History.Versioned() {
		end = merge.Close
		s.add("Close", end(Ending{Deleted: true}))
		s.add("Close old and open new", merge.Update())
		s.add("Reopen", merge.Reopen())
	} else {
		s.add("Delete", end(Ending{Deleted: true}))
		s.add("Overwrite", merge.Overwrite())
	}
	s.add("New keys", merge.Insert(AllKeys), merge.Insert(HeldKeys), merge.Insert(OtherKeys))
	s.add("Truncate", end(Ending{}))
	s.add("Old minus new", end(Ending{NotIn: "snapshot"}), end(Ending{Surplus: true}))
	s.add("First load", merge.Load("snapshot"))
	s.add("The stage", "CREATE TEMPORARY TABLE "+t.Stage+" ("+t.StageColumns+")", "COPY "+staging.CopyTarget(), staging.CompareSamples(),
		staging.LeaveSlice(), staging.FindDuplicate(), staging.CompareDepartedSamples(),
		staging.CountRowsPerKey(), staging.KeepLastEvents())
	if t.History.Schema.Options.Where != "" {
		s.add("The slice", ProbeSlice(t.History.Schema, TemporaryProbe))
	}
}

func (s *script) addShard(t *Terms, period change.Period) {
	rows, staging := ShardRows{NewMerge(t, period), exampleShard}, NewStaging(t)
	values := []Value{{t.History.LiveColumn(1), new("it's new")}}
	s.add("One shard", rows.Count(1000), rows.Fill(values), rows.StageFilled(values), rows.Remove())
	s.add("Small shards together", "COPY "+staging.LoadTarget(), staging.CutToSlice())
	_, countAll := Checks{t}.CountAll()
	s.add("Counting shards", countAll, Checks{t}.KeysInSeveralShards(), NewRewind(t, ParseDay("2026-03-01")).CountByShard())
}

func (s *script) addCascade(t *Terms) {
	link := change.Link{From: []int{1}, To: []int{0}, OnUpdate: change.Cascade}
	first := Patching{t, FirstPass(&change.Patch{Match: []int{1}, Set: []int{1}, Caseless: true})}
	child, _ := first.Along(link, 1)
	s.add("A cascade", first.Begin(), first.PassOn(link, child),
		first.StageDeletes(), first.StageUpserts())
}

func (s *script) addSnapshot(t *Terms, snapshot *Snapshot, period change.Period) {
	c := Collecting{t, snapshot}
	s.add("A snapshot", c.Create(period), "COPY "+c.RowsTarget(), "COPY "+c.CorrectionsTarget(),
		c.RemoveCorrected(), c.RestoreCorrected(), c.CutToSlice())
	if snapshot.BecomesOpen {
		s.add("It becomes the open partition", c.BecomeOpen(), c.CopyToOpen())
	}
	s.add("New minus old", c.FindDuplicate(), c.Index(), c.StageNew(), c.FindUnknownKey())
}

func (s *script) addEvolution(t *Terms) {
	const day = "2026-03-01"
	renamed, plan := Evolve(*t.History, edited(t.History.Schema, rename("name", "title")), day)
	ddl := DDL{NewTerms(renamed, t.PostgresMajor)}
	s.add("A renamed column", RenameRawValues(ddl.Table, plan.RawKeys), ddl.Alter(plan, nil))

	schema := edited(t.History.Schema, retype("id", change.Bigint), retype("name", change.Bytea), add("note", change.Text))
	next, plan := Evolve(*t.History, schema, day)
	ddl = DDL{NewTerms(next, t.PostgresMajor)}
	defaults := map[int]string{next.Columns[len(next.Columns)-1].Number: "it's new"}
	s.add("A widened, a replaced and a new column", ddl.ListGrants(), ddl.Alter(plan, defaults),
		NewStaging(ddl.Terms).FindUnfit(ddl.Stage, next.Narrow()[0]), ddl.Widen(ddl.Table, next.Narrow()))
}

func (s *script) addImport(t *Terms) {
	in, from := Input{Terms: t, Given: []int{0, 1}}, Relation{Name: "old.users", Columns: []string{"id", "name"}}
	if t.History.Merged() {
		in.Shard, in.Alone = exampleShard, true
		s.add("An import's shards", in.ListShards(), in.CountPresent())
	}
	first, next := t.Calendar.First(ParseDay("2026-01-05")), t.Calendar.First(ParseDay("2026-01-15"))
	s.add("An import's input", in.Create(), in.Copy(),
		ListDays(from.Name, "dt"), in.Select(from, "dt", []string{"20260105"}),
		in.IndexKey(), in.FindNullKey(), in.FindBadKey(), in.CountSharedKeys(first), in.CarryOver(first), in.CutToSlice())
	if t.Calendar.Dated() {
		s.add("A zipper table", in.SelectZipper(from, "start_dt", "end_dt"), in.CountJoints(), in.MakeHalfOpen(),
			in.MakeMomentsHalfOpen(), in.FindFaults(), in.FitZipper())
	}
	r := NewRangeMerge(in, first, next, true)
	_, count := r.CountVersions()
	s.add("Merging a range", r.Analyze(), r.FindChangedKeys(), r.SelectNew(), r.Replace(), count)
	s.add("A snapshot in front", r.BuildNextOpen([]string{"id", "valid_from"}), r.FindKeysChangedSince(), r.AddInFront(),
		r.CorrectNextOpen(), r.SwapOpen(), r.UpdateOpen())
}

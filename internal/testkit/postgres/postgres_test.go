package postgres

import (
	"strings"
	"testing"
)

func TestSettingsAndDataSurviveARestart(t *testing.T) {
	s := Start(t, "work_mem=7MB")
	url := s.NewDatabase(t)
	Exec(t, url, "CREATE TABLE kept AS SELECT 'row' AS word")
	s.Stop()
	s.Start()
	got := s.Run("psql", "--no-psqlrc", "-Atc", "SELECT word, current_setting('work_mem') FROM kept", url)
	if strings.TrimSpace(got) != "row|7MB" {
		t.Errorf("psql printed %q", got)
	}
}

package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"
)

//go:embed templates assets
var files embed.FS

// parse returns a template for each page, with the parts that all share.
func (c *Console) parse() map[string]*template.Template {
	shared := template.Must(template.New("").Option("missingkey=zero").Funcs(formats).Funcs(template.FuncMap{
		"asset": func(name string) string { return c.base + "/assets/" + assetVersion() + "/" + name },
		"icon":  icon,
	}).ParseFS(files, "templates/parts/*.html"))
	names, _ := fs.Glob(files, "templates/*.html") // the pattern is well formed
	pages := make(map[string]*template.Template)
	for _, name := range names {
		pages[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(shared.Clone()).ParseFS(files, name))
	}
	return pages
}

// render sends a page whole, or nothing.
func (v *visit) render[Data any](name string, data Data) error {
	var page bytes.Buffer
	if err := v.pages()[name].ExecuteTemplate(&page, "layout", view[Data]{v, v.URL, v.By, v.Problem, v.Secret, v.CheckedSpec, v.CheckedFile, data}); err != nil {
		return err
	}
	v.W.Header().Set("Content-Type", "text/html; charset=utf-8")
	if v.Problem != nil {
		v.W.WriteHeader(v.Problem.Status)
	}
	_, _ = page.WriteTo(v.W) // fails only if the client has gone
	return nil
}

// assetVersion changes with the assets, so that browsers can keep them for good.
var assetVersion = sync.OnceValue(func() string {
	sum := sha256.New()
	names, _ := fs.Glob(files, "assets/*") // the pattern is well formed
	for _, name := range names {
		data, _ := files.ReadFile(name) // it is embedded
		sum.Write(data)
	}
	return hex.EncodeToString(sum.Sum(nil)[:6])
})

func serveAsset(w http.ResponseWriter, r *http.Request) {
	if w.Header().Set("X-Content-Type-Options", "nosniff"); r.PathValue("version") == assetVersion() {
		w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	http.ServeFileFS(w, r, files, "assets/"+path.Base(r.PathValue("name")))
}

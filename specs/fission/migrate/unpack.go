package migrate

import (
	"io"
	"path"
	"slices"
	"strings"

	"gitfn.dev/gitfn/specs/archive"
	"gitfn.dev/gitfn/specs/fission"
	"gitfn.dev/gitfn/specs/fission/dump"
	"gitfn.dev/gitfn/specs/gitignore"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const elfMagic = "\x7fELF"

// extensionOf names the type of a lone file, which had no name in Fission.
func extensionOf(image, head string) string {
	if head == elfMagic {
		return ""
	}
	for _, known := range [][2]string{
		{"node", ".js"}, {"python", ".py"}, {"go-", ".go"}, {"binary", ".sh"}, {"ruby", ".rb"},
		{"php", ".php"}, {"perl", ".pl"}, {"dotnet", ".cs"},
	} {
		if strings.HasPrefix(path.Base(image), known[0]) {
			return known[1]
		}
	}
	return ""
}

// importsModule says whether the start of a Python file imports a module.
func importsModule(file io.ReaderAt, module string) bool {
	text, _ := io.ReadAll(io.NewSectionReader(file, 0, 1<<20)) // The load reports one that cannot be read.
	return imports(fission.Unpack(text), module)
}

// whyZipped says why a folder in git could not stand for a zip, or "".
func whyZipped(z *archive.Zip, environment dump.Fields, keepImages bool) string {
	language := v1.Runtime{Image: environment.In("runtime").Text("image")}.OwnLanguage()
	switch {
	case environment.Get("keeparchive") == true:
		return "its environment has keeparchive"
	case len(z.Files) == 0:
		return "it is empty"
	case len(z.Files) == 1 && len(z.Folders) == 0 && (language == "" || keepImages || !isScript(z.Files[0].Path)):
		return "its one file would reach the runtime without its name"
	}
	var rules gitignore.Rules
	// A deeper file's rules win.
	for _, file := range slices.SortedFunc(slices.Values(z.Files), func(a, b archive.File) int {
		return len(a.Path) - len(b.Path)
	}) {
		switch name := strings.ToLower(file.Path); {
		case file.Link != "":
			return "it has symbolic links"
		case slices.Contains(strings.Split(name, "/"), ".git") || path.Base(name) == ".gitattributes":
			return "git would act on its .git or .gitattributes"
		case path.Base(name) == ".gitignore":
			content, err := file.Open()
			if err != nil {
				return "" // Unpacking reports that.
			}
			text, _ := io.ReadAll(io.LimitReader(content, 1<<20))
			_ = content.Close()
			rules = rules.With(path.Dir(file.Path), gitignore.Lines(text)...)
		}
	}
	if slices.ContainsFunc(z.Folders, func(name string) bool { return rules.Ignores(name, true) }) ||
		slices.ContainsFunc(z.Files, func(file archive.File) bool { return rules.Ignores(file.Path, false) }) {
		return "its .gitignore would keep some of its files out of git"
	}
	return ""
}

func isScript(name string) bool {
	return slices.Contains([]string{".js", ".mjs", ".cjs", ".py", ".go", ".sh"}, path.Ext(name))
}

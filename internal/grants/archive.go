package grants

import (
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// BareChecksum returns the checksum, or nil, by which alone a Package names its
// code, and its field. All tenants share storage, and a checksum is no secret,
// so such a Package needs other proof that the archive is its own.
func BareChecksum(pkg *v1.Package) (field string, sum *v1.Checksum) {
	field, archive := "spec.deployment.checksum", pkg.Spec.Deployment
	if archive == nil {
		field, archive = "spec.source.checksum", pkg.Spec.Source
	}
	if archive == nil || len(archive.Literal) > 0 || archive.URL != "" {
		return field, nil
	}
	return field, archive.Checksum
}

// CheckPackage returns what a Package asks for through its code and its Environment, which can
// be nil. hasArchive reports whether an archive is known to be its namespace's own.
func (g Grants) CheckPackage(
	pkg *v1.Package, environment *v1.Environment, hasArchive func(v1.Checksum) bool,
) (faults []specs.Fault) {
	if field, sum := BareChecksum(pkg); sum != nil && !g.IsAll() && !hasArchive(*sum) {
		faults = append(faults, specs.Fault{Field: field, Message: "a checksum alone could name " +
			"another namespace's archive; give the code by path, literal or url"})
	}
	if environment != nil {
		faults = append(faults, g.CheckLent(pkg.Namespace, environment)...)
	}
	return faults
}

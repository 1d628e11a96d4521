package main

import (
	"time"

	"github.com/spf13/cobra"

	"gitfn.dev/gitfn/cmd/gitfn/internal/migration"
)

func migrateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "migrate", Short: "Move from Fission"}
	cmd.AddCommand(migrateSpecsCommand(), migrateDumpCommand(), migrateRestoreCommand())
	return cmd
}

func migrateSpecsCommand() *cobra.Command {
	var write bool
	cmd := &cobra.Command{
		Use:   "specs DIR",
		Short: "Convert Fission's spec directories",
		Long: `Report each of Fission's objects as working, changed or blocked. DIR is one spec
directory, or a folder with any number of them below it.

With --write, rewrite the files in place as gitfn.dev/v1 specs. What is blocked
stays as it is, and makes the command exit 1.`,
		Example: "  gitfn migrate specs .\n  gitfn migrate specs . --write",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return migration.Specs(cmd.OutOrStdout(), args[0], write)
		},
	}
	cmd.Flags().BoolVar(&write, "write", false, "rewrite the spec files in place")
	return cmd
}

func migrateDumpCommand() *cobra.Command {
	var o migration.DumpOptions
	cmd := &cobra.Command{
		Use:   "dump",
		Short: "Save the state of a running Fission",
		Long: `Write all of a Fission's objects and code to one file, for ` + "`gitfn migrate restore`" + `.
It only reads from Fission, and the file is written whole or not at all.

--server names the controller of Fission 0.4 or earlier. Without it, the fission.io
CRDs of every namespace are read through a kubeconfig.`,
		Example: "  gitfn migrate dump --kubeconfig old-cluster.yaml --file fission-dump.zip",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return migration.Dump(cmd.Context(), o)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.Server, "server", "", "URL of the controller of Fission 0.4 or earlier")
	flags.StringVar(&o.Kubeconfig, "kubeconfig", "",
		"kubeconfig of the cluster that has Fission's CRDs (default: the usual one)")
	flags.StringVar(&o.Storage, "storage", "",
		"URL of Fission's storage service (default: by way of the controller or the API server)")
	flags.StringVarP(&o.File, "file", "f", "fission-dump.zip", "file to write")
	flags.DurationVar(&o.Timeout, "timeout", 2*time.Minute, "limit for each call")
	return cmd
}

func migrateRestoreCommand() *cobra.Command {
	var r migration.Restorer
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Restore a dump of Fission, as loose objects or as a repository",
		Long: `FILE comes from ` + "`gitfn migrate dump`" + `, or is a fission-v01-state.json or a fission-tpr.json.
Its objects are created in a running gitfn, or with --to-dir written as code files and specs.

Each object is reported as working, changed or blocked. What is blocked is left
out, and makes the command exit 1. It is safe to run it again.
--repo puts the loose objects of the namespace default where that Repository will adopt them.`,
		Example: "  gitfn migrate restore fission-dump.zip --to-dir app\n  gitfn migrate restore fission-dump.zip --dry-run",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return r.Run(cmd.Context(), args[0])
		},
	}
	r.Target = addTargetFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&r.Dir, "to-dir", "", "write a repository into this folder, instead of creating objects")
	flags.BoolVar(&r.DryRun, "dry-run", false, "only report, and list what would be written")
	flags.BoolVar(&r.Overwrite, "overwrite", false,
		"replace files or loose objects that exist and differ; nothing is ever deleted")
	flags.BoolVar(&r.KeepImages, "keep-images", false,
		"keep Fission's official images, instead of gitfn's own runtimes, which bundle no libraries")
	flags.BoolVar(&r.Read.SkipBroken, "skip-broken", false,
		"block the objects with a reference to nothing or with damaged code, instead of refusing the dump")
	flags.BoolVar(&r.Read.SecondsFirst, "seconds-first", false,
		"five cron fields start with seconds, as in the CRDs of Fission before 1.18; implied for the two old APIs")
	flags.StringToStringVar(&r.Read.Latest, "latest", nil,
		"NAME=UID of a v0.1 function's latest version, which Fission's own dump does not say if all are pinned")
	flags.StringVar(&r.Read.KafkaBrokers, "kafka-brokers", "",
		"HOST:PORT,... for Kafka triggers that took their brokers from Fission's chart; they keep their consumer group")
	flags.StringVar(&r.Storage, "storage", "",
		"URL of Fission's storage service, for archives that the dump has only the address of, as in fission-tpr.json")
	flags.DurationVar(&r.Timeout, "timeout", 2*time.Minute,
		"limit for each call, and for the wait until each function serves")
	return cmd
}

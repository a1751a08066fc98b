// Builds the page into the Go package that embeds it, or into the folder given.
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const outdir = process.argv[2] ?? "../internal/app/console/page";
rmSync(outdir, { recursive: true, force: true });
const { metafile } = await build({
  entryPoints: ["src/main.tsx", "src/style.css", "src/index.html", "src/icon.svg"],
  loader: { ".html": "copy", ".svg": "copy" },
  outdir,
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  legalComments: "none",
  metafile: true,
});

// scripts/licences judges these, and puts them in a release's notices.
const bundled = new Set(Object.keys(metafile.inputs).flatMap((path) => path.match(/.*node_modules\/(?:@[^/]+\/)?[^/]+/) ?? []));
const licences = [...bundled].sort().map((dir) => {
  const { name, version } = JSON.parse(readFileSync(`${dir}/package.json`, "utf8"));
  const file = readdirSync(dir).find((entry) => /^licen[cs]e/i.test(entry));
  return `-- ${name} ${version} --\n${readFileSync(`${dir}/${file}`, "utf8").trim()}\n`;
});
writeFileSync(`${outdir}/licences.txt`, licences.join(""));

"""Opens the report in each of the given results folders in Chromium, and checks it against the tables."""

import json
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
from playwright.sync_api import Browser, Page, sync_playwright

NANOSECONDS = {"s": 1e9, "ms": 1e6, "µs": 1e3, "ns": 1.0}
TIP_OF_FIRST_VALUE = """(place) => {
  const chart = echarts.getInstanceByDom(place);
  const drawn = () => chart.getZr().storage.getDisplayList(true);
  const before = new Set(drawn());
  chart.dispatchAction({ type: "showTip", seriesIndex: 0, dataIndex: 0 });
  return drawn().filter((it) => !before.has(it)).map((it) => it.style.text).join(" ");
}"""


def ranking(page: Page) -> list[dict[str, str]]:
    headings = page.locator("#ranking th").all_inner_texts()
    rows = page.locator("#ranking tr").all()[1:]
    return [dict(zip(headings, row.locator("td").all_inner_texts())) for row in rows]


def check_study(page: Page, folder: Path) -> None:
    summary = pl.read_parquet(folder / "summary.parquet")
    runs = pl.read_parquet(folder / "runs.parquet")
    shown = ranking(page)
    assert [row["policy"] for row in shown] == summary["label"].to_list()
    for row, saved in zip(shown, summary.iter_rows(named=True)):
        own = runs.filter(pl.col("label") == saved["label"])["completion_time_ns"]
        value, unit = row["completion time"].split()[:2]
        assert abs(float(value) - sum(own) / len(own) / NANOSECONDS[unit]) <= 5.01e-4
        assert ("[" in row["completion time"]) == (len(own) > 1)
        assert abs(float(row["vs best"]) - saved["ratio_to_best"]) <= 5.01e-4
        share = float(row["non-minimal"].rstrip("%"))
        assert abs(share - 100 * saved["nonminimal_share"]) <= 0.0501

    for box in page.locator("#ranking input").all():
        box.check()
    tables = page.locator("section", has_text="The hottest links").locator("table")
    links = pl.read_parquet(folder / "links.parquet")
    assert tables.count() == (0 if links.is_empty() else len(summary))
    for table, run in zip(tables.all(), summary["first_run"]):
        busiest = max(links.filter(pl.col("run") == run)["utilisation"])
        cell = table.locator("td").nth(3).inner_text()
        assert abs(float(cell.rstrip("%")) - 100 * busiest) <= 0.0501
    if not links.is_empty():
        page.get_by_label("time stalled").check()


def check_curves(page: Page, folder: Path) -> None:
    points = pl.read_parquet(folder / "curve.parquet")
    saved = dict(zip(points["label"], points["saturation_load"]))
    shown = {row["policy"]: row.get("saturation load") for row in ranking(page)}
    assert shown.keys() == saved.keys()
    for label, load in shown.items():
        if load is None:
            assert saved[label] is None and page.locator(".lead").count() == 0
        else:
            assert abs(float(load) - saved[label]) <= 5.01e-4


def check(browser: Browser, folder: Path) -> None:
    page = browser.new_page()
    address = (folder / "report.html").as_uri()
    faults: list[str] = []
    requests: list[str] = []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)

    manifest = json.loads((folder / "results.json").read_text())
    assert page.locator("h1").inner_text() == manifest["title"]
    (check_curves if manifest["kind"] == "curve" else check_study)(page, folder)

    for figure in page.locator("figure:has(.chart)").all():
        # Playwright waits for the chart to be drawn.
        tip = figure.locator(".chart:has(canvas)").evaluate(TIP_OF_FIRST_VALUE)
        assert any(letter.isdigit() for letter in tip), figure.inner_text()
        assert "NaN" not in tip and "undefined" not in tip, tip
    with page.expect_download() as download:
        page.get_by_text("Save SVG").first.click()
    picture = ElementTree.parse(download.value.path())
    assert "(" in "".join(picture.getroot().itertext()), "no axis has a unit"

    assert faults == [], faults
    assert requests == [address], requests
    print(f"{folder}: ok")


def main() -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for folder in sys.argv[1:]:
            check(browser, Path(folder).resolve())


if __name__ == "__main__":
    main()

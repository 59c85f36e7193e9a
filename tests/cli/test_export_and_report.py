from pathlib import Path

import polars as pl

import bellmark as bm


def test_a_runs_files_are_named_after_it_and_spare_its_model(command):
    model = "state,action,next_state,probability,reward\n=1+1,@go,=1+1,1,2\n=1+1,rest,=1+1,1,1\n"
    Path("shop.csv").write_text(model)
    command("learn shop.csv --discount 0.5 --steps 1000 --seed 0 --out shop --tensorboard logs")
    assert command("export shop") == "shop-policy.csv\n"
    assert command("report shop") == "shop-report.html\n"
    assert pl.read_csv("shop-policy.csv").row(0)[:2] == ("'=1+1", "'@go")
    assert bm.evaluate("shop.csv", "shop-policy.csv", discount=0.5).regret == 0
    assert "q-learning on shop.csv" in Path("shop-report.html").read_text(encoding="utf-8")
    assert Path("shop.csv").read_text() == model
    assert list(Path("logs").iterdir())
    assert "part of a saved folder" in command("export shop --out shop/curve.parquet", 2)
    assert "the policy is a table" in command("export shop --out shop.onnx", 2)
    assert "is not a folder" in command("report shop.csv", 2)


def test_solve_writes_a_report(command):
    command("solve treasure --report page.html")
    assert "The optimal policy for treasure" in Path("page.html").read_text(encoding="utf-8")


def test_a_state_in_several_columns_is_summarised_sliced_and_read_back(command):
    rows = [f"{hour},{load},{'ab'[hour % 2]},run,{hour}" for hour in range(4) for load in (0.5, 2)]
    Path("log.csv").write_text("\n".join(["hour,load,shift,action,reward", *rows, *rows]))
    log = "log.csv --logs --columns state=hour,load,shift,action=action --discount 0.5"
    assert "--plot" in command(f"solve {log} --unit load --at load=1", 2)
    log += " --unit load"
    assert "The nearest is 3" in command(f"solve {log} --plot p.svg --at hour=9", 2)
    printed = command(f"solve {log} --out policy.csv --report page.html --at load=1")
    assert "hour  load  shift  action" in printed
    assert Path("page.html").exists()
    assert "Regret" in command(f"evaluate {log} --policy policy.csv --plot p.svg --at hour=1,2")
    assert "hour = 2" in Path("p.svg").read_text(encoding="utf-8")

import anndata
import pandas as pd
import pytest

import scmeth_ad as scm

SHEET = "cell,type,age,purity\n007,neuron,3,0.5\n1e5,glia,12,1.25\nAC+GT,neuron,7,0.125\nother,glia,1,1\n"
EXPECTED = [["glia", 12, 1.25], ["neuron", 7, 0.125], ["neuron", 3, 0.5]]


def cells(*names):
    return anndata.AnnData(obs=pd.DataFrame(index=list(names or ["1e5", "AC+GT", "007"])))


@pytest.fixture
def add(tmp_path):
    def add(text, adata=None, **options):
        (tmp_path / "sheet").write_bytes(text if isinstance(text, bytes) else text.encode())
        added = scm.io.add_sample_sheet(cells() if adata is None else adata, tmp_path / "sheet", copy=True, **options)
        added.write_h5ad(tmp_path / "saved.h5ad")
        return anndata.read_h5ad(tmp_path / "saved.h5ad").obs

    return add


@pytest.mark.parametrize(
    "text",
    [
        SHEET,
        SHEET.replace(",", "\t"),
        SHEET.replace(",", " , "),
        "sep=;\n" + SHEET.replace(",", ";").replace(".", ","),
        "\ufeff" + SHEET.replace("\n", ",,\r\n,,,\r\n"),
        "Plate 3,,,\n\n" + SHEET,
        "Exported,2024,by lab\n" + SHEET,
        "Plate 3, sorted in May\n" + SHEET,
        SHEET.replace("cell,", ","),
        SHEET.replace("cell,", "").replace(",", " "),
        SHEET.replace("007,", "raw/007.cov.gz,").replace("1e5,", "C:\\calls\\allc_1e5.tsv.gz,"),
        SHEET + "007,neuron,3,0.5\n",
        "type,age,id,purity\nneuron,3,007,0.5\nglia,12,1e5,1.25\nneuron,7,AC+GT,0.125",
    ],
)
def test_sheets_as_people_save_them(add, text):
    obs = add(text)
    assert list(obs.columns) == ["type", "age", "purity"]
    assert obs.to_numpy().tolist() == EXPECTED


def test_types_and_gaps_survive_saving(add):
    text = "cell,lot,ok,n,mC/C,well,empty\n1,01,TRUE,5,NA,1E5,\n2,1,false,,0.5,2E1,\n"
    with pytest.warns(UserWarning, match=r"no row for 1 cells \(3\)"):
        obs = add(text, cells("2", "1", "3"))
    assert obs.iloc[1, :3].tolist() == ["01", True, 5]
    assert obs.loc["2", ["lot", "ok", "mC_C", "well"]].tolist() == ["1", False, 0.5, "2E1"]
    assert obs.loc["3"].isna().all()
    assert obs["empty"].isna().all()


def column(add, *values):
    text = "cell\tx\n" + "".join(f"c{row}\t{value}\n" for row, value in enumerate(values))
    return add(text, cells(*(f"c{row}" for row in range(len(values)))))["x"].tolist()


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["1,200,000", "3,400"], [1_200_000, 3400]),
        (["1.200.000", "3.400"], [1_200_000, 3400]),
        (["1\u00a0234,5", "0,125"], [1234.5, 0.125]),
        (["1.234", "2"], [1.234, 2]),
        (["inf", "1e-03"], [float("inf"), 0.001]),
        (["Jose\u0301", "Jos\u00e9"], ["Jos\u00e9"] * 2),
    ],
)
def test_values_as_people_type_them(add, texts, values):
    assert column(add, *texts) == values


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["3,400", "900"], "thousands or a decimal"),
        (["0.5", "0.7", "about 1"], "'about 1' is not a number"),
        (["1.1", "1.10"], "the same number"),
        (["glia", "Glia"], "both 'glia' and 'Glia'"),
    ],
)
def test_doubtful_values_stay_text(add, texts, message):
    with pytest.warns(UserWarning, match=message):
        assert column(add, *texts) == texts


def test_a_longer_name_is_another_cell(add):
    assert add("cell,x\na.2,1\na.b,2\na,3\n", cells("a"))["x"].tolist() == [3]
    assert add("file,x\na.1.cov,1\na.cov,2\n", cells("a", "a.1"))["x"].tolist() == [2, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs a header"),
        ("cell,type\nx,a\ny,b\n", "lists x, y; the cells are 1e5, AC"),
        (SHEET + "007,glia,3,0.5\n", "differ for the same cell: 007"),
        (SHEET.replace("age", "type"), "two columns named 'type'"),
        (SHEET.replace("glia,12", "glia, old,12"), "line 3"),
        (SHEET.replace("glia,12", '"glia,12'), "quote"),
        ("a,b\n007,1e5\n1e5,007\n", "cell_column="),
    ],
)
def test_unclear_sheets_are_refused(add, text, message):
    with pytest.raises(ValueError, match=message):
        add(text)


def test_the_column_of_names_can_be_chosen(add):
    assert add("a,b\nx,y\ny,x\n", cells("x", "y"), cell_column="b")["a"].tolist() == ["y", "x"]
    with pytest.raises(KeyError, match="It has: cell, type"):
        add(SHEET, cell_column="name")


def test_a_table_from_another_assay(tmp_path):
    adata = cells("2", "1")
    adata.obs["n_sites"] = [5, 6]
    rna = pd.DataFrame(
        {"cluster": pd.Categorical(["b", "c", "a"], ["c", "b", "a"]), "mixed": [1, "x", None]}, [1, 2, 3]
    )
    with pytest.warns(UserWarning, match="n_sites, which were measured"):
        scm.io.add_sample_sheet(adata, rna.assign(n_sites=0, depth=[1, 2, 3]))
    adata.write_h5ad(tmp_path / "a.h5ad")
    assert adata.obs.to_numpy().tolist() == [[5, "c", "x", 2], [6, "b", "1", 1]]
    assert list(adata.obs["cluster"].cat.categories) == ["c", "b"]


def test_names_without_the_affixes_of_tools(add):
    names = [
        "allc_A",
        "B_R1_val_1_bismark_bt2_pe.deduplicated",
        "C.cytosine_report",
        "D.CGN-Merge",
        "E_mergecg",
        "F_cpg",
    ]
    sheet = "cell,n\n" + "".join(f"{name},{n}\n" for n, name in enumerate("ABCDEF"))
    assert add(sheet, cells(*names))["n"].tolist() == list(range(6))
    with pytest.warns(UserWarning, match=r"no row for 3 cells \(allc_A, A_cpg, B_cpg\)"):
        add(sheet, cells("allc_A", "A_cpg", "B", "B_cpg"))


@pytest.mark.parametrize(
    ("value", "encoding"),
    [
        *((value, code) for value in ("Zoë", "Muñoz", "5 µM", "ÄÖÜß") for code in ("cp1252", "utf-16", "utf-8-sig")),
        ("\u03b1-cell \u22652", "utf-8"),
        ("李明", "utf-16"),
    ],
)
def test_encodings_that_spreadsheets_save(add, value, encoding):
    assert add(f"cell,x\r\na,{value}\r\n".encode(encoding), cells("a"))["x"].item() == value


@pytest.mark.parametrize("above", ["", "cell_00,B\n", "lost,A\n"])
def test_a_sheet_without_a_header(add, above):
    obs = add(above + "cell_01,A\ncell_02,B\n", cells("cell_02", "cell_01"))
    assert obs.to_dict("list") == {"group": ["B", "A"]}


def test_several_columns_without_a_header(add):
    obs = add(SHEET.split("\n", 1)[1])
    assert (list(obs), obs.to_numpy().tolist()) == (["column_2", "column_3", "column_4"], EXPECTED)


@pytest.mark.parametrize("key", ["GSM1{}", "run_A{}", "GSM1{0}_allc_run_A{0}_indexed.tsv.gz"])
def test_cells_from_geo(add, key):
    adata = cells(*(f"GSM1{n}_allc_run_A{n}_indexed" for n in (1, 2)))
    assert add(f"id,type\n{key.format(2)},b\n{key.format(1)},a\n", adata)["type"].tolist() == ["a", "b"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_sheet_with_files_and_cells(add, order):
    rows = [["file", "cell"], ["x/a.cov.gz", "a"], ["x/b.cov.gz", "b"]]
    obs = add("".join(",".join(row[::order]) + "\n" for row in rows), cells("b", "a"))
    assert obs.to_dict("list") == {"file": ["x/b.cov.gz", "x/a.cov.gz"]}


def test_cells_without_a_row_are_listed_beside_the_unused_rows(add):
    with pytest.warns(UserWarning, match=r"2 cells \(A1, A2\).* 2 of its rows name no cell \(A01, A02\)"):
        add("cell,t\nA01,x\nA02,y\nA10,z\n,\n", cells("A1", "A2", "A10"))

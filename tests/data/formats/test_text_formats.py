import pytest
from label_files import CAT, contents, make, read

from hingebox import HingeboxError

HEADER = "filename,class,xmin,ymin,xmax,ymax\n"


def read_table(folder, text):
    return read(make(folder, {"labels.csv": text, "a.jpg": None}))


@pytest.mark.parametrize(
    "text",
    [
        "ymax,class,xmin,filename,xmax,ymin\n60,cat,10,a.jpg,50,20",
        "\ufeffFileName;CLASS;XMin;Y Min;x_max;ymax\r\na.jpg;cat;10,0;20;50;60\r\n",
        "filename\tclass\txmin\tymin\txmax\tymax\ra.jpg\tcat\t10.0\t20\t50\t60",
        ' filename , class , xmin , ymin , xmax , ymax \n\n,,,,,\n a.jpg , "cat", 10 , 20 , 50 , 60 ,,\n',
        "My labels, March\n\n" + HEADER + "a.jpg,cat,10,20,50,60\n" + HEADER,
        "a.jpg,cat,10,20,50,60",
        "My labels\na.jpg,10,20,50,60,cat",
        "a.jpg,100,80,cat,10,20,50,60",
        "image,label,score,confidence,x0,y0,x1,y1\na.jpg,cat,0.5,,10,20,50,60",
        "image,label,x1,y1,x2,y2\nC:\\old\\a.jpg,cat,10,20,50,60",
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name\ncat,10,20,40,40,a.jpg",
    ],
)
def test_csv_as_people_save_it(tmp_path, text):
    assert contents(read_table(tmp_path, text)) == {"a.jpg": [CAT]}


@pytest.mark.parametrize("cell", ["1,250.5", "1.250,5", "1\xa0250,5", "1'250.5"])
def test_thousands_separators(tmp_path, cell):
    data = read_table(tmp_path, HEADER + f'a.jpg,big\xa0cat,10,20,"{cell}",60')
    assert contents(data) == {"a.jpg": [("big cat", 10, 20, 1250.5, 60)]}


def test_decimal_commas(tmp_path):
    data = read_table(tmp_path, HEADER + 'a.jpg,cat,"1,234","20,5",50,60')
    assert contents(data) == {"a.jpg": [("cat", 1.234, 20.5, 50, 60)]}


@pytest.mark.parametrize("text", [HEADER + "a.jpg,,,,,", "a.jpg,,,,,\nb.jpg,1,2,3,4,cat"])
def test_row_without_a_box_is_background(tmp_path, text):
    assert contents(read_table(tmp_path, text)) == {"a.jpg": []}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER + 'a.jpg,cat,10,20,"1,234",60', "line 2: 1,234 could be 1234"),
        (HEADER + "a.jpg,cat,10,5,20,5,50,60", "line 2: it has more cells"),
        (HEADER + "a.jpg,cat,10,,50,60", "line 2: ymin is missing"),
        (HEADER + "a.jpg,cat,0.1,0.2,0.5,0.6", "0..1"),
        (HEADER.replace("class", "species") + "a.jpg,cat,10,20,50,60", "rename 'species'"),
        ("a.jpg,3,10,20,50,60", "cannot be told apart"),
        ("file,class,x,y,w,h\na.jpg,cat,10,20,50,60", "line 1 is no header"),
        ((HEADER + "a.jpg,café,10,20,50,60").encode("cp1252"), "line 2 is not UTF-8"),
        ((HEADER + "a.jpg,cat,10,20,50,60").encode("utf-16"), "UTF-8"),
    ],
)
def test_ambiguous_csv_names_the_cause(tmp_path, text, cause):
    with pytest.raises(HingeboxError, match=f"labels.csv.*{cause}"):
        read_table(tmp_path, text)


PASCAL = """# PASCAL Annotation Version 1.00
Image filename : "Train/pos/a.png"
Image size (X x Y x C) : 100 x 80 x 3
Database : "The INRIA Rh\xf4ne-Alpes Annotated Person Database"
Objects with ground truth : 1 { "PAScat" }
Original label for object 1 "PAScat" : "cat"
Bounding box for object 1 "PAScat" (Xmin, Ymin) - (Xmax, Ymax) : (11, 21) - (50, 60)
"""


def test_pascal(tmp_path):
    data = read(make(tmp_path, {"notes/a.txt": PASCAL.encode("latin-1"), "pos/a.jpg": None}))
    assert (contents(data), data.stated_sizes) == ({"a.jpg": [CAT]}, [(100, 80)])


def test_pascal_cut_short(tmp_path):
    with pytest.raises(HingeboxError, match="announces 1 objects"):
        read(make(tmp_path, {"a.txt": PASCAL.partition("Bounding")[0], "a.jpg": None}))

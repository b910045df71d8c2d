"""Model-written English and Hindi word lists for error analysis. All entries are case-folded."""

NEGATION_WORDS = frozenset(
    """not no never neither nor nothing nobody none without hardly cannot dont doesnt didnt isnt
    wasnt arent werent cant couldnt wont wouldnt shouldnt havent hasnt aint nahi nahin nahee
    nahii nhi nhin nai nahim mat bina नहीं नही मत बिना न illa illai ila""".split()
)

# Words that a sentiment classifier should use: evaluations, emotions, intensifiers and contrast.
SENTIMENT_WORDS = frozenset(
    """good great best better nice fine ok okay average decent excellent amazing awesome superb
    super fantastic wonderful brilliant outstanding perfect beautiful lovely love loved loving
    like liked enjoy enjoyed happy glad satisfied impressed impressive recommend recommended worth
    thanks thank congrats congratulations proud wow fun funny cool cute sweet tasty delicious fresh
    clean fast quick smooth comfortable helpful friendly polite reliable easy gud osm hit win
    bad worse worst poor terrible horrible awful pathetic useless waste rubbish trash garbage
    disgusting boring dull hate hated dislike sad angry upset annoying disappointed disappointing
    disappointment frustrating regret shame stupid idiot ugly dirty stale rude slow late delayed
    broken damaged defective faulty fake fraud scam cheap expensive overpriced fail failed flop
    wrong problem issue sorry sucks mediocre normal ordinary
    very too really so totally absolutely extremely but however though although
    accha acchi acche achha achhi achhe acha achi ache badhiya badiya mast zabardast shandar
    shaandaar behtareen behtar kamaal lajawab gazab jhakaas dhamakedar umda sundar khoobsurat
    pyara pyari pyaar pasand khush khushi maza mazaa mazedar swadisht sahi theek thik wah badhai
    shukriya dhanyavad vasool sasta saaf tez
    bura buri bure kharab khrab bakwas bekar ghatiya ganda gandi gande faltu fizool wahiyat bekaar
    barbaad nafrat gussa dukh dukhi nirash pareshan dhokha jhoot galat sharam pagal bewakoof
    mehenga mehnga toota tuta sada thanda bahut bohot bhot bilkul ekdum zyada lekin magar par
    अच्छा अच्छी अच्छे बढ़िया मस्त शानदार ज़बरदस्त जबरदस्त सुंदर पसंद खुश सही ठीक बुरा बुरी खराब ख़राब
    बकवास बेकार घटिया गंदा गलत बहुत बिल्कुल लेकिन""".split()
)

# Chat spellings that no letter-by-letter romanisation produces. The mapping is one-way, because
# a variant can also spell another word: `nai` is also "new".
CHAT_SPELLINGS = {
    "nahi": ["nahin", "nhi", "nai"],
    "nahin": ["nahi", "nhi", "nai"],
    "nhi": ["nahi", "nahin", "nai"],
    "hai": ["h", "hei"],
    "bahut": ["bohot", "bhot", "bahot"],
    "bohot": ["bahut", "bhot"],
    "yaar": ["yar", "yr"],
    "kyun": ["kyu", "kyon"],
    "kyu": ["kyun", "kyon"],
    "mujhe": ["muje", "mjhe"],
    "theek": ["thik", "thk"],
    "zyada": ["jyada", "zada"],
    "kya": ["kia"],
}
